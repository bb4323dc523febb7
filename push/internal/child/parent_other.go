//go:build unix && !linux

package child

import "syscall"

// dieWithParent leaves it to the guard.
func dieWithParent(*syscall.SysProcAttr) {}
