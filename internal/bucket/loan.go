package bucket

import (
	"io"
	"io/fs"
	"sync"
)

// Loan lends bytes to net/http, which may go on reading a request's body after
// the call has returned and the owner has reused or freed it.
type Loan struct {
	mu     sync.Mutex
	reader io.Reader // nil once ended
}

// Lend starts a loan of reader, which must not block.
func Lend(reader io.Reader) *Loan { return &Loan{reader: reader} }

func (l *Loan) Read(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.reader == nil {
		return 0, fs.ErrClosed
	}
	return l.reader.Read(p)
}

// End returns once the bytes are the owner's alone again.
func (l *Loan) End() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.reader = nil
}
