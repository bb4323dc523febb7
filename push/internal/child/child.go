// Package child runs a process that takes all its descendants with it when it
// ends, that does not outlive this one, and that a terminal's signals do not reach.
package child

import (
	"errors"
	"io"
	"os"
	"os/exec"
	"runtime"
	"sync"
	"sync/atomic"
	"time"
)

// Process is a running child.
type Process struct {
	// Stdin may be written until the process has ended.
	Stdin *os.File

	stdinReader *os.File
	cmd         *exec.Cmd
	done        chan struct{}
	ended       atomic.Bool
	// unread is how much of Stdin was left when the process ended.
	unread int64

	mu   sync.Mutex
	tree *tree // nil once it has ended, since its id may then be reused
}

// Start starts cmd, whose standard streams must be unset. stdout and stderr are
// each called in a goroutine, and must read to the end.
func Start(cmd *exec.Cmd, stdout, stderr func(io.Reader)) (*Process, error) {
	var readers, writers [3]*os.File
	closeAll := func(files ...*os.File) {
		for _, f := range files {
			_ = f.Close() // nil is harmless
		}
	}
	var err error
	for i := 0; i < len(readers) && err == nil; i++ {
		readers[i], writers[i], err = os.Pipe()
	}
	defer closeAll(writers[1:]...)
	p := &Process{Stdin: writers[0], stdinReader: readers[0], cmd: cmd, done: make(chan struct{})}
	if err == nil {
		cmd.Stdin, cmd.Stdout, cmd.Stderr = readers[0], writers[1], writers[2]
		started := make(chan error)
		go p.run(started, map[*os.File]func(io.Reader){readers[1]: stdout, readers[2]: stderr})
		err = <-started
	}
	if err != nil {
		closeAll(append(readers[:], p.Stdin)...)
		return nil, err
	}
	return p, nil
}

func (p *Process) run(started chan<- error, outputs map[*os.File]func(io.Reader)) {
	// Linux kills the child when the thread that started it ends, so nobody else may have it.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	t, err := startTree(p.cmd)
	p.tree = t
	if started <- err; err != nil {
		return
	}
	var reading sync.WaitGroup
	for pipe, read := range outputs {
		reading.Go(func() {
			defer pipe.Close()
			read(&output{pipe: pipe, ended: &p.ended, left: largestPipe})
		})
	}
	_ = p.cmd.Wait() // its state says it all
	p.mu.Lock()
	t.kill()
	t.release()
	p.tree = nil
	p.mu.Unlock()

	p.ended.Store(true)
	for pipe := range outputs {
		_ = pipe.SetReadDeadline(time.Now()) // wakes its reader
	}
	_ = p.Stdin.Close()
	p.unread, _ = io.Copy(io.Discard, p.stdinReader)
	_ = p.stdinReader.Close()
	reading.Wait()
	close(p.done)
}

// Done is closed when the process has ended, its descendants are killed and its output is read.
func (p *Process) Done() <-chan struct{} { return p.done }

// State says how the process ended, once it is Done.
func (p *Process) State() *os.ProcessState { return p.cmd.ProcessState }

// Unread is how many bytes of Stdin the process never read, once it is Done.
func (p *Process) Unread() int64 { return p.unread }

// Kill ends the process and its descendants, without waiting.
func (p *Process) Kill() { p.signal((*tree).kill) }

// Stop asks the process and its descendants to end, kills them after grace, and waits until it is Done.
func (p *Process) Stop(grace time.Duration) {
	p.signal((*tree).terminate)
	defer time.AfterFunc(grace, p.Kill).Stop()
	<-p.done
}

func (p *Process) signal(send func(*tree)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.tree != nil {
		send(p.tree)
	}
}

const largestPipe = 1 << 20

// output gives all that the process wrote, however slowly it is read, but does
// not wait for a daemon that has left the tree and kept the pipe.
type output struct {
	pipe  *os.File
	ended *atomic.Bool
	// left bounds what is read after the end.
	left int
}

func (o *output) Read(b []byte) (int, error) {
	if !o.ended.Load() {
		if n, err := o.pipe.Read(b); !errors.Is(err, os.ErrDeadlineExceeded) {
			return n, err
		}
	}
	if o.left <= 0 {
		return 0, io.EOF
	}
	n := readRest(o.pipe, b)
	if o.left -= n; n == 0 {
		return 0, io.EOF
	}
	return n, nil
}
