package child

import "syscall"

// dieWithParent covers the child where there is no guard, and until the guard knows of it.
func dieWithParent(attr *syscall.SysProcAttr) { attr.Pdeathsig = syscall.SIGKILL }
