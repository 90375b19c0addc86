// Package release checks what a user gets: the archives of make dist, and the
// README's commands after each way of installing.
package release
