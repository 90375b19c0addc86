//go:build synctests

package spare

// scribble makes a test fail if it uses a buffer after its return, whether or not
// another user has come between, and however small it is.
func scribble(b []byte) {
	copy(b, "\xdb")
	for n := 1; n < len(b); n *= 2 {
		copy(b[n:], b[:n])
	}
}
