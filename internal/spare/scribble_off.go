//go:build !synctests

package spare

func scribble([]byte) {}
