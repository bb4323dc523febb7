package dev

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/spout/spout/internal/cli/clitest"
	"github.com/spout/spout/internal/cli/produce"
	"github.com/spout/spout/internal/cli/read"
)

func TestDataOutlivesTheBroker(t *testing.T) {
	cli, dir := clitest.New(t, New, produce.New, read.New), t.TempDir()
	serve := func(topic string) (*clitest.Process, string) {
		p := cli.Start(nil, "dev", "--listen", "0", "--data", dir, "--topic", topic, "--json")
		p.Await("Ctrl-C")
		var started struct{ Brokers []string }
		if err := json.Unmarshal([]byte(p.Await("brokers").Stdout), &started); err != nil || !strings.HasPrefix(started.Brokers[0], "127.0.0.1:") {
			t.Fatalf("%v, %v", started, err)
		}
		return p, started.Brokers[0]
	}
	first, addr := serve("orders:3")
	cli.Pipe("kept\n", "produce", "orders", "-p", "2", "--brokers", addr)
	cli.Fails(1, "another broker is using it", "dev", "--listen", "0", "--data", dir)
	cli.Fails(1, "choose another port with --listen", "dev", "--listen", addr)
	if res := first.Stop(); res.Code != 0 {
		t.Fatalf("%+v", res)
	}

	second, addr := serve("orders")
	second.Await("already exists with 3 partitions")
	if got := cli.OK("read", "orders", "--until-end", "--format", "raw", "--brokers", addr); got != "kept\n" {
		t.Errorf("read %q", got)
	}
}

func TestBadFlags(t *testing.T) {
	cli := clitest.New(t, New)
	cli.Fails(2, "as in orders:3", "dev", "--topic", "orders:0")
	cli.Fails(2, "not a topic name", "dev", "--topic", "a/b")
	cli.Fails(2, "not host:port", "dev", "--listen", "localhost")
}
