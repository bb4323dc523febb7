package child

import (
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"unsafe"

	"golang.org/x/sys/windows"
)

// tree is a job, which Windows ends when its handle closes, also by this process's death.
type tree struct {
	job windows.Handle
	pid uint32
}

func startTree(cmd *exec.Cmd) (*tree, error) {
	job, err := windows.CreateJobObject(nil, nil)
	if err != nil {
		return nil, fmt.Errorf("create a job: %w", err)
	}
	t := &tree{job: job}
	var limits windows.JOBOBJECT_EXTENDED_LIMIT_INFORMATION
	limits.BasicLimitInformation.LimitFlags = windows.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE
	_, err = windows.SetInformationJobObject(job, windows.JobObjectExtendedLimitInformation, uintptr(unsafe.Pointer(&limits)), uint32(unsafe.Sizeof(limits)))
	if err == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{CreationFlags: windows.CREATE_NEW_PROCESS_GROUP} // out of reach of Ctrl-C
		err = cmd.Start()
	}
	if err != nil {
		t.release()
		return nil, err
	}
	t.pid = uint32(cmd.Process.Pid)
	// This fails if the process has ended already, which Wait will tell.
	if t.adopt() != nil {
		_ = cmd.Process.Kill()
	}
	return t, nil
}

func (t *tree) adopt() error {
	process, err := windows.OpenProcess(windows.PROCESS_SET_QUOTA|windows.PROCESS_TERMINATE, false, t.pid)
	if err != nil {
		return err
	}
	defer func() { _ = windows.CloseHandle(process) }()
	return windows.AssignProcessToJobObject(t.job, process)
}

func (t *tree) terminate() { _ = windows.GenerateConsoleCtrlEvent(windows.CTRL_BREAK_EVENT, t.pid) }
func (t *tree) kill()      { _ = windows.TerminateJobObject(t.job, 1) }
func (t *tree) release()   { _ = windows.CloseHandle(t.job) }

// readRest can wait for the pipe to close, since nothing leaves a job.
func readRest(pipe *os.File, b []byte) int {
	n, _ := pipe.Read(b)
	return n
}

// Hold does nothing: Windows needs no helper to guard children.
func Hold() (release func()) { return func() {} }

// Interrupted reports whether Ctrl-C or Ctrl-Break ended the process, once it is Done.
func (p *Process) Interrupted() bool {
	return uint32(p.State().ExitCode()) == uint32(windows.STATUS_CONTROL_C_EXIT)
}
