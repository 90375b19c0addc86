package bucket

import (
	"errors"
	"fmt"
	"io"
)

// A backend sorts its failures by these. Any other error counts as passing
// trouble, which [Resilient] waits out.
var (
	// ErrRefused marks a failure that lasts until someone changes a setting.
	ErrRefused = errors.New("the bucket refuses the request")
	// ErrDenied is the ErrRefused of good credentials that lack a permission.
	ErrDenied = Refusef("access denied")
)

// Refusef returns an [ErrRefused] whose message is the cause and the fix.
func Refusef(format string, args ...any) error { return refusal{fmt.Errorf(format, args...)} }

type refusal struct{ error }

func (r refusal) Is(target error) bool { return target == ErrRefused }
func (r refusal) Unwrap() error        { return r.error }

// isAnswer reports whether err is the bucket at work, telling what it holds.
func isAnswer(err error) bool {
	return errors.Is(err, ErrNotFound) || errors.Is(err, ErrExists) || errors.Is(err, io.ErrUnexpectedEOF)
}

// Span returns how many bytes [Bucket.Get] reads from an object of this size.
func Span(size, position, length int64) (int64, error) {
	if position < 0 {
		return 0, Refusef("position %d is negative", position)
	}
	if position > size || length > size-position {
		return 0, fmt.Errorf("the object ends at byte %d: %w", size, io.ErrUnexpectedEOF)
	}
	if length < 0 {
		return size - position, nil
	}
	return length, nil
}
