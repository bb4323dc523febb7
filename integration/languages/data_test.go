package languages

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/spout/spout"
	"github.com/spout/spout/integration/internal/harness"
)

// start runs "spout run" in a folder and a process group of its own, with a new consumer group.
func start(t *testing.T, dir, topic string, args ...string) *harness.Process {
	cmd := exec.Command(harness.Binary(t), append([]string{
		"run", "--brokers", harness.Shared(t).Bootstrap(), "--group", harness.Name(t), "--topic", topic, "--json"}, args...)...)
	cmd.Dir, cmd.SysProcAttr = dir, &syscall.SysProcAttr{Setpgid: true}
	return harness.StartProcess(t, cmd)
}

func summary(t *testing.T, p *harness.Process) (counts spout.Counts) {
	if err := json.Unmarshal([]byte(p.Output(t)), &counts); err != nil {
		t.Fatal(err)
	}
	return counts
}

// These print the key, the header's name and value, and the value, in hexadecimal.
const (
	pythonCommand = `
import os, sys
from urllib.parse import unquote_to_bytes
parts = [os.environ["SPOUT_RECORD_KEY"], *os.environ["SPOUT_RECORD_HEADERS"].split("=")]
print("got", *(unquote_to_bytes(p).hex() for p in parts), sys.stdin.buffer.read().hex())`
	pythonWorker = `
import json, sys
sys.dont_write_bytecode = True
sys.path.append(sys.argv[1])
from worker import field
for line in sys.stdin.buffer:
    r = json.loads(line)
    h = r["headers"][0]
    print("got", *(field(*p).hex() for p in [(r, "key"), (h, "key"), (h, "value"), (r, "value")]))
    print(json.dumps({"id": r["id"], "status": "ack"}), flush=True)`
)

func TestAwkwardBytesArriveIntactAsData(t *testing.T) {
	t.Parallel()
	kafka, dir := harness.Shared(t), t.TempDir()
	topic := kafka.Topic(t, 1)
	var want []string
	for _, s := range []string{"a\nb\r\nX-Injected: 1", "\x00a\x00", `"'\ %41+&=`, "$(touch ran) `touch ran`; touch ran", "\xff\xc3(", "é\u2028😀"} {
		kafka.Produce(t, topic, &kgo.Record{Key: []byte(s), Value: []byte(s), Headers: []kgo.RecordHeader{{Key: s, Value: []byte(s)}}})
		want = append(want, fmt.Sprintf("got %x %[1]x %[1]x %[1]x", s))
	}
	slices.Sort(want)
	var mu sync.Mutex
	var posted strings.Builder
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		key, _ := url.PathUnescape(r.Header.Get("Spout-Key"))
		headers, _ := url.ParseQuery(r.Header.Get("Spout-Headers"))
		mu.Lock()
		defer mu.Unlock()
		for name := range headers {
			fmt.Fprintf(&posted, "got %x %x %x %x%s\n", key, name, headers.Get(name), body, r.Header.Get("X-Injected"))
		}
	}))
	defer server.Close()
	for name, p := range map[string]*harness.Process{
		"HTTP":    start(t, dir, topic, "--until-end", "--http", server.URL),
		"command": start(t, dir, topic, "--until-end", "--", "python3", "-c", pythonCommand),
		"worker":  start(t, dir, topic, "--until-end", "--workers", "1", "--", "python3", "-c", pythonWorker, filepath.Join(harness.Root(), "examples/python")),
	} {
		counts, output := summary(t, p), p.Stderr()
		if mu.Lock(); name == "HTTP" {
			output = posted.String()
		}
		mu.Unlock()
		got := slices.DeleteFunc(strings.Split(output, "\n"), func(line string) bool { return !strings.HasPrefix(line, "got ") })
		if slices.Sort(got); !slices.Equal(got, want) || counts.Failed != 0 {
			t.Errorf("%s: %q, want %q; %+v", name, got, want, counts)
		}
	}
	if files, _ := os.ReadDir(dir); len(files) > 0 {
		t.Errorf("a record was run as a command: %v", files)
	}
}

func TestAnEndpointThatNeverFinishesCostsOneTimeoutAndLittleMemory(t *testing.T) {
	t.Parallel()
	kafka := harness.Shared(t)
	topic := kafka.Topic(t, 1)
	for _, behaviour := range []string{"silent", "endless body", "endless header", "endless hints"} {
		kafka.Produce(t, topic, kgo.KeyStringRecord(behaviour, behaviour))
	}
	var sent atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		behaviour, _ := io.ReadAll(r.Body)
		if r.Header.Get("Spout-Attempt") != "1" {
			return
		}
		conn, _, err := http.NewResponseController(w).Hijack()
		if err != nil {
			t.Error(err)
			return
		}
		defer conn.Close()
		opening, filler := "HTTP/1.1 500 Oops\r\n\r\n", strings.Repeat("x", 4096)
		switch string(behaviour) {
		case "silent":
			_, _ = io.Copy(io.Discard, conn)
			return
		case "endless header":
			opening = "HTTP/1.1 200 OK\r\nX: "
		case "endless hints":
			opening, filler = "", strings.Repeat("HTTP/1.1 103 Early Hints\r\n\r\n", 100)
		}
		for _, err = io.WriteString(conn, opening); err == nil && sent.Add(int64(len(filler))) < 1<<30; {
			_, err = io.WriteString(conn, filler)
		}
	}))
	defer server.Close()
	p := start(t, "", topic, "--until-end", "--timeout", "5s", "--http", server.URL)
	var peak int64
	harness.Wait(t, "the end", func() bool {
		peak = max(peak, p.ResidentBytes())
		select {
		case <-p.Done():
			return true
		default:
			return false
		}
	})
	// What was sent includes the kernel's buffers.
	if c := summary(t, p); c.Acked != 4 || c.Failed != 4 || c.TimedOut != 1 || sent.Load() > 64<<20 || peak > 100<<20 {
		t.Errorf("%+v", c)
	}
	t.Logf("%d KiB were sent, and Spout peaked at %d MiB", sent.Load()>>10, peak>>20)
}

func TestCtrlCLetsRunningProgramsFinishAndLeavesNothingBehind(t *testing.T) {
	t.Parallel()
	kafka := harness.Shared(t)
	topic := kafka.Topic(t, 1)
	kafka.Produce(t, topic, kgo.KeyStringRecord("k", "v"))
	const script = `read -r line; sleep 600 & echo "grandchild $!"; until [ -e go-on ]; do sleep 0.05; done
		echo '{"id":"r1","status":"ack"}'`
	for _, mode := range [][]string{{}, {"--workers", "1"}} {
		dir := t.TempDir()
		p := start(t, dir, topic, append(mode, "--", "sh", "-c", script)...)
		var grandchild int
		harness.Eventually(t, "the program", func() error {
			_, rest, _ := strings.Cut(p.Stderr(), "grandchild ")
			_, err := fmt.Sscanf(rest, "%d\n", &grandchild)
			return err
		})
		if err := syscall.Kill(-p.PID(), syscall.SIGINT); err != nil { // the whole group, as a terminal does
			t.Fatal(err)
		}
		if err := os.WriteFile(filepath.Join(dir, "go-on"), nil, 0o600); err != nil {
			t.Fatal(err)
		}
		if counts := summary(t, p); counts.Acked != 1 || counts.Failed != 0 {
			t.Errorf("%v: %+v", mode, counts)
		}
		awaitDeath(t, grandchild)
	}
}
