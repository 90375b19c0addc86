// Package lint holds the house rules that are checked by go test.
package lint
