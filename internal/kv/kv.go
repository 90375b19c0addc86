// Package kv is the ordered key-value view through which the metadata state
// machine sees its disk.
package kv

// Reader is one consistent view of a store.
type Reader interface {
	// Get returns a key's value, or false if there is none. The caller must not
	// change the value.
	Get(key []byte) (value []byte, found bool, err error)
	// Scan visits the keys in [from, to) in order until visit returns false. Its
	// arguments are valid only during the call, and it may call Get but not Scan.
	Scan(from, to []byte, visit func(key, value []byte) bool) error
}

// PrefixEnd returns the first key after all those that start with prefix, which
// must hold a byte below 0xff.
func PrefixEnd(prefix []byte) []byte {
	end := append([]byte(nil), prefix...)
	for end[len(end)-1] == 0xff {
		end = end[:len(end)-1]
	}
	end[len(end)-1]++
	return end
}
