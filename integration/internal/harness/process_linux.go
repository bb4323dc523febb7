package harness

import (
	"os/exec"
	"syscall"
)

// dieWithParent covers a test binary that times out or panics, and so runs no clean-up.
func dieWithParent(cmd *exec.Cmd) {
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	cmd.SysProcAttr.Pdeathsig = syscall.SIGKILL
}
