//go:build unix

package child

import (
	"os"
	"os/exec"
	"syscall"
)

// tree is a process group, in a session of its own and so with no terminal.
type tree struct{ group int }

func startTree(cmd *exec.Cmd) (*tree, error) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	dieWithParent(cmd.SysProcAttr)
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	guard.add(cmd.Process.Pid)
	return &tree{cmd.Process.Pid}, nil
}

func (t *tree) terminate() { _ = syscall.Kill(-t.group, syscall.SIGTERM) }
func (t *tree) kill()      { _ = syscall.Kill(-t.group, syscall.SIGKILL) }
func (t *tree) release()   { guard.remove(t.group) }

// readRest takes what is in the pipe, which does not block, past any deadline.
func readRest(pipe *os.File, b []byte) (n int) {
	if raw, err := pipe.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { n, _ = syscall.Read(int(fd), b) })
	}
	return max(n, 0)
}

// Interrupted reports whether SIGINT or SIGTERM ended the process, once it is Done.
func (p *Process) Interrupted() bool {
	if p.State() == nil {
		return false
	}
	status, ok := p.State().Sys().(syscall.WaitStatus)
	return ok && status.Signaled() && (status.Signal() == syscall.SIGINT || status.Signal() == syscall.SIGTERM)
}
