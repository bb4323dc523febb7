package harness

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"sync"
	"testing"
	"time"
)

// builds has a func() (string, error) for each folder that has been asked for.
var builds sync.Map

// Build returns the path of the program in a folder, which is built once for the package.
func Build(t testing.TB, dir string) string {
	t.Helper()
	needMain(t)
	build, _ := builds.LoadOrStore(dir, sync.OnceValues(func() (string, error) {
		folder, err := os.MkdirTemp(scratch, "")
		if err != nil {
			return "", err
		}
		binary := filepath.Join(folder, filepath.Base(dir))
		// Without symbols it links in half the time.
		if out, err := exec.Command("go", "-C", dir, "build", "-buildvcs=false", "-ldflags=-s", "-o", binary).CombinedOutput(); err != nil {
			return "", fmt.Errorf("building %s: %w\n%s", dir, err, out)
		}
		return binary, nil
	}))
	binary, err := build.(func() (string, error))()
	if err != nil {
		t.Fatal(err)
	}
	return binary
}

// Binary returns the path of the spout binary: that in SPOUT_TEST_BINARY, or else one from [Build].
func Binary(t testing.TB) string {
	t.Helper()
	if binary := os.Getenv("SPOUT_TEST_BINARY"); binary != "" {
		return binary
	}
	return Build(t, filepath.Join(Root(), "cmd", "spout"))
}

// StartSpout starts the spout binary against the cluster. To give it standard
// input or another environment, use [StartProcess] with [Binary].
func (c *Cluster) StartSpout(t testing.TB, args ...string) *Process {
	t.Helper()
	cmd := exec.Command(Binary(t), args...)
	cmd.Env = append(os.Environ(), "SPOUT_BROKERS="+c.Bootstrap())
	return StartProcess(t, cmd)
}

// Spout runs the spout binary against the cluster and returns its standard
// output. The test fails unless it exits 0.
func (c *Cluster) Spout(t testing.TB, args ...string) string {
	t.Helper()
	return c.StartSpout(t, args...).Output(t)
}

// A Process is a child process whose output is kept.
type Process struct {
	// Quiet keeps its standard error out of the log of a failed test.
	Quiet bool

	cmd            *exec.Cmd
	stdout, stderr lockedBuffer
	done           chan struct{}
}

// StartProcess starts cmd and kills it when the test ends. A failed test logs the
// end of its standard error, which also goes to cmd.Stderr if that is set.
func StartProcess(t testing.TB, cmd *exec.Cmd) *Process {
	t.Helper()
	p := &Process{cmd: cmd, done: make(chan struct{})}
	cmd.Stdout, cmd.Stderr = &p.stdout, io.MultiWriter(&p.stderr, cmp.Or(cmd.Stderr, io.Discard))
	cmd.WaitDelay = 10 * time.Second // its children may keep the pipes open
	dieWithParent(cmd)
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	go func() {
		_ = cmd.Wait() // Wait reports the exit code
		close(p.done)
	}()
	t.Cleanup(func() {
		p.Kill()
		if stderr := p.Stderr(); t.Failed() && stderr != "" && !p.Quiet {
			t.Logf("standard error of %v ends with:\n%s", cmd, stderr[max(0, len(stderr)-4000):])
		}
	})
	return p
}

// PID returns the process id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// ResidentBytes returns the memory that the process has resident, or 0 once it has ended.
func (p *Process) ResidentBytes() int64 {
	out, _ := exec.Command("ps", "-o", "rss=", "-p", strconv.Itoa(p.PID())).Output() // ps fails if there is no such process
	kibibytes, _ := strconv.ParseInt(string(bytes.TrimSpace(out)), 10, 64)
	return kibibytes << 10
}

// Stdout returns the standard output so far.
func (p *Process) Stdout() string { return p.stdout.String() }

// Stderr returns the standard error so far.
func (p *Process) Stderr() string { return p.stderr.String() }

// Done is closed once the process has ended.
func (p *Process) Done() <-chan struct{} { return p.done }

// Signal sends a signal, unless the process has ended.
func (p *Process) Signal(t testing.TB, signal os.Signal) {
	t.Helper()
	if err := p.cmd.Process.Signal(signal); err != nil && !errors.Is(err, os.ErrProcessDone) {
		t.Fatal(err)
	}
}

// Kill sends SIGKILL and waits for the process to end.
func (p *Process) Kill() {
	_ = p.cmd.Process.Kill() // it may have ended already
	<-p.done
}

// Wait waits for the process to end and returns its exit code, which is -1 if a signal ended it.
func (p *Process) Wait(t testing.TB) int {
	t.Helper()
	select {
	case <-p.done:
	case <-time.After(Patience):
		t.Fatalf("%v still runs after %v", p.cmd, Patience)
	}
	return p.cmd.ProcessState.ExitCode()
}

// Output waits for the process to end and returns its standard output. The test fails unless it exits 0.
func (p *Process) Output(t testing.TB) string {
	t.Helper()
	if code := p.Wait(t); code != 0 {
		t.Fatalf("%v exited %d:\n%s", p.cmd, code, p.Stdout())
	}
	return p.Stdout()
}

type lockedBuffer struct {
	mu     sync.Mutex
	buffer bytes.Buffer
}

func (b *lockedBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.Write(p)
}

func (b *lockedBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.String()
}
