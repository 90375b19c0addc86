//go:build !linux

package rig

import "syscall"

// dieWithParent has no means outside Linux.
func dieWithParent() *syscall.SysProcAttr { return nil }
