//go:build unix

package child

import (
	"bufio"
	"io"
	"os"
	"os/exec"
	"syscall"
	"testing"
	"time"
)

// family says "ready" on descriptor 3 once it has a grandchild. That pipe ends when all of them have.
const family = `trap '' TERM; (sleep 600 & echo ready >&3; wait) & read -r line`

func discard(r io.Reader) { _, _ = io.Copy(io.Discard, r) }

func startFamily(witness *os.File) (*Process, error) {
	cmd := exec.Command("sh", "-c", family)
	cmd.ExtraFiles = []*os.File{witness}
	return Start(cmd, discard, discard)
}

func TestMain(m *testing.M) {
	if os.Getenv("BE_A_PARENT") == "" {
		os.Exit(m.Run())
	}
	defer Hold()()
	// The guard must forget only this one.
	brief, err := Start(exec.Command("cat"), discard, discard)
	if err == nil {
		_, err = startFamily(os.NewFile(3, "witness"))
	}
	if err != nil {
		panic(err)
	}
	brief.Stop(0)
	_, _ = os.Stdout.WriteString("started\n")
	discard(os.Stdin)
}

// watch gives start a pipe, and returns once a family has said that it is ready.
func watch(t *testing.T, start func(witness *os.File)) (awaitEnd func()) {
	r, w, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	start(w)
	_ = w.Close()
	_ = r.SetReadDeadline(time.Now().Add(time.Minute))
	if _, err := bufio.NewReader(r).ReadString('\n'); err != nil {
		t.Fatal(err)
	}
	return func() {
		defer r.Close()
		if _, err := io.ReadAll(r); err != nil {
			t.Errorf("a descendant lives on: %v", err)
		}
	}
}

func TestDescendantsEndWithAProcess(t *testing.T) {
	for name, end := range map[string]func(*Process){
		"exit": func(p *Process) { _ = p.Stdin.Close() },
		"stop": func(p *Process) { p.Stop(time.Millisecond) },
		"kill": (*Process).Kill,
	} {
		t.Run(name, func(t *testing.T) {
			var p *Process
			awaitEnd := watch(t, func(witness *os.File) {
				var err error
				if p, err = startFamily(witness); err != nil {
					t.Fatal(err)
				}
			})
			if group, err := syscall.Getpgid(p.cmd.Process.Pid); err != nil || group == syscall.Getpgrp() {
				t.Errorf("it is in our process group, where Ctrl-C reaches it: %v", err)
			}
			end(p)
			<-p.Done()
			awaitEnd()
		})
	}
}

func TestDescendantsEndWhenTheirParentsWholeGroupIsKilled(t *testing.T) {
	parent := exec.Command(os.Args[0])
	parent.Env, parent.SysProcAttr = append(os.Environ(), "BE_A_PARENT=1"), &syscall.SysProcAttr{Setpgid: true}
	_, _ = parent.StdinPipe()
	stdout, _ := parent.StdoutPipe()
	awaitEnd := watch(t, func(witness *os.File) {
		parent.ExtraFiles = []*os.File{witness}
		if err := parent.Start(); err != nil {
			t.Fatal(err)
		}
	})
	if _, err := bufio.NewReader(stdout).ReadString('\n'); err != nil {
		t.Fatal(err)
	}
	if err := syscall.Kill(-parent.Process.Pid, syscall.SIGKILL); err != nil {
		t.Fatal(err)
	}
	_ = parent.Wait()
	awaitEnd()
}

func TestOutputEndsThoughADaemonKeepsThePipe(t *testing.T) {
	r, daemon, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer r.Close()
	defer daemon.Close()
	_, _ = daemon.WriteString("last words")
	var p Process
	p.ended.Store(true)
	if got, _ := io.ReadAll(&output{pipe: r, ended: &p.ended, left: largestPipe}); string(got) != "last words" {
		t.Errorf("got %q", got)
	}
}
