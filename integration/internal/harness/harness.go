// Package harness gives integration tests real Apache Kafka and the spout binary.
//
// Every test package that uses it declares:
//
//	func TestMain(m *testing.M) { harness.Main(m) }
//
// Whatever a test gets from the harness is cleaned up when that test ends.
package harness

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"
	"time"
)

// Patience is how long the harness waits for anything. It is generous because
// tests must pass on a loaded machine.
const Patience = 2 * time.Minute

// scratch holds what the tests of one package share. Main sets and removes it.
var scratch string

// Main runs the tests, then stops the shared broker if this process started it.
func Main(m *testing.M) {
	var err error
	if scratch, err = os.MkdirTemp("", "spout-integration"); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	code := m.Run()
	if _, err := script("stop", "--dir", sharedDir()); err != nil {
		fmt.Fprintln(os.Stderr, err)
		code = 1
	}
	_ = os.RemoveAll(scratch)
	os.Exit(code)
}

func needMain(t testing.TB) {
	t.Helper()
	if scratch == "" {
		t.Fatal("this package needs: func TestMain(m *testing.M) { harness.Main(m) }")
	}
}

// Root returns the root of the repository.
func Root() string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(file), "..", "..", "..")
}

var notInNames = regexp.MustCompile(`[^A-Za-z0-9]+`)

// Name returns a fresh name for a topic or a group, which tells what test made it.
func Name(t testing.TB) string {
	return fmt.Sprintf("%.60s-%.8s", notInNames.ReplaceAllString(t.Name(), "-"), strings.ToLower(rand.Text()))
}

// Wait polls until done returns true, and fails the test after [Patience].
func Wait(t testing.TB, what string, done func() bool) {
	t.Helper()
	Eventually(t, what, func() error {
		if !done() {
			return errNotYet
		}
		return nil
	})
}

// Eventually polls until try returns nil, and fails the test with its last error after [Patience].
func Eventually(t testing.TB, what string, try func() error) {
	t.Helper()
	if err := poll(try); err != nil {
		t.Fatalf("waited %v for %s: %v", Patience, what, err)
	}
}

var errNotYet = errors.New("it did not happen")

func poll(try func() error) error {
	deadline := time.Now().Add(Patience)
	for pause := 5 * time.Millisecond; ; pause = min(2*pause, 100*time.Millisecond) {
		if err := try(); err == nil || time.Now().After(deadline) {
			return err
		}
		time.Sleep(pause)
	}
}

func scriptPath() string { return filepath.Join(Root(), "scripts", "kafka") }

// script runs scripts/kafka and returns its standard output, trimmed.
func script(args ...string) (string, error) {
	var stderr bytes.Buffer
	cmd := exec.Command(scriptPath(), args...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("scripts/kafka %s: %w\n%s", args[0], err, &stderr)
	}
	return strings.TrimSpace(string(out)), nil
}
