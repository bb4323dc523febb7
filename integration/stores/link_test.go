package stores

import (
	"bytes"
	"net"
	"sync"
	"sync/atomic"
	"testing"
)

type linkState int32

const (
	whole linkState = iota
	// cut closes each connection that carries anything.
	cut
	// loseCommitAnswer passes on the next COMMIT, and closes its connection instead of passing on the answer.
	loseCommitAnswer
)

// link forwards loopback connections to one of the test's own servers.
type link struct {
	addr  string
	state atomic.Int32
}

func (l *link) set(state linkState) { l.state.Store(int32(state)) }

func newLink(t *testing.T, target string) *link {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	l := &link{addr: listener.Addr().String()}
	var pumps sync.WaitGroup
	t.Cleanup(func() {
		_ = listener.Close()
		pumps.Wait()
	})
	pumps.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			server, err := net.Dial("tcp", target)
			if err != nil {
				_ = client.Close()
				continue
			}
			var deaf atomic.Bool
			pumps.Go(func() {
				l.pump(client, server, func(data []byte) bool {
					if bytes.Contains(data, []byte("commit\x00")) && l.state.CompareAndSwap(int32(loseCommitAnswer), int32(whole)) {
						deaf.Store(true)
					}
					return true
				})
			})
			pumps.Go(func() { l.pump(server, client, func([]byte) bool { return !deaf.Load() }) })
		}
	})
	return l
}

func (l *link) pump(from, to net.Conn, pass func([]byte) bool) {
	defer from.Close()
	defer to.Close()
	buffer := make([]byte, 32<<10)
	for {
		n, err := from.Read(buffer)
		if err != nil || l.state.Load() == int32(cut) || !pass(buffer[:n]) {
			return
		}
		if _, err := to.Write(buffer[:n]); err != nil {
			return
		}
	}
}
