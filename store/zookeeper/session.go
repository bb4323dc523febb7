package zookeeper

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"path"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-zookeeper/zk"
)

const (
	sessionTimeout = 10 * time.Second
	// reconnects is how many broken or expired sessions one call outlasts.
	reconnects = 3
)

// session is a connection that replaces itself. Nothing is ephemeral, so an expiry costs nothing.
type session struct {
	*zk.Conn
	servers string
	acl     []zk.ACL
	last    *lastComplaint
}

func connect(ctx context.Context, a address) (*session, error) {
	s := &session{servers: strings.Join(a.servers, ","), acl: zk.WorldACL(zk.PermAll), last: &lastComplaint{}}
	var err error
	s.Conn, _, err = zk.Connect(a.servers, sessionTimeout,
		zk.WithHostProvider(&hostList{}), zk.WithLogger(s.last), zk.WithLogInfo(false))
	if err != nil {
		return nil, err
	}
	if a.credentials != "" {
		s.acl = append(zk.AuthACL(zk.PermAll), zk.WorldACL(zk.PermRead)...)
	}
	_, err = call(ctx, s, func() (string, error) {
		if a.credentials != "" {
			return "", s.AddAuth("digest", []byte(a.credentials))
		}
		return s.Sync("/")
	})
	if err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// call runs do, which must be safe to repeat, and leaves it behind if ctx ends: the client takes no context.
func call[T any](ctx context.Context, s *session, do func() (T, error)) (T, error) {
	type outcome struct {
		value T
		err   error
	}
	var none T
	for try := 0; ctx.Err() == nil; try++ {
		done := make(chan outcome, 1)
		go func() {
			value, err := do()
			done <- outcome{value, err}
		}()
		select {
		case <-ctx.Done():
		case o := <-done:
			if errors.Is(o.err, zk.ErrNoServer) {
				return none, fmt.Errorf("cannot reach %s: %s", s.servers, s.last)
			}
			if try == reconnects || !errors.Is(o.err, zk.ErrConnectionClosed) && !errors.Is(o.err, zk.ErrSessionExpired) {
				return o.value, o.err
			}
		}
	}
	return none, fmt.Errorf("no answer from %s: %w", s.servers, ctx.Err())
}

// get is Get in which a missing node is no error.
func (s *session) get(at string) (data []byte, found bool, err error) {
	data, _, err = s.Get(at)
	if errors.Is(err, zk.ErrNoNode) {
		return nil, false, nil
	}
	return data, err == nil, located(at, err)
}

// children is Children in which a missing node has none.
func (s *session) children(at string) ([]string, error) {
	names, _, err := s.Children(at)
	if errors.Is(err, zk.ErrNoNode) {
		return nil, nil
	}
	return names, located(at, err)
}

// ensure creates a node, and those above it, unless it exists.
func (s *session) ensure(at string, data []byte) error {
	// Creating first would need the right to create in a parent that may not be ours.
	if exists, _, err := s.Exists(at); err != nil || exists {
		return located(at, err)
	}
	if err := s.ensure(path.Dir(at), []byte{}); err != nil {
		return err
	}
	if _, err := s.Create(at, data, zk.FlagPersistent, s.acl); !errors.Is(err, zk.ErrNodeExists) {
		return located(at, err)
	}
	return nil
}

func located(at string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", at, err)
}

// lastComplaint keeps the client's log off standard error, and holds the cause that its errors leave out.
type lastComplaint struct{ text atomic.Value }

func (l *lastComplaint) Printf(format string, args ...any) {
	l.text.Store(fmt.Sprintf(format, args...))
}

func (l *lastComplaint) String() string {
	text, _ := l.text.Load().(string)
	return text
}

// hostList leaves names to be resolved at each dial. The client's own resolves
// them once, fails if one is unknown, and never finds a server that has moved.
type hostList struct {
	mu          sync.Mutex
	servers     []string
	next, tried int
}

func (h *hostList) Init(servers []string) error {
	h.servers, h.next = servers, rand.IntN(len(servers))
	return nil
}

func (h *hostList) Len() int { return len(h.servers) }

func (h *hostList) Next() (server string, allFailed bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if allFailed = h.tried == len(h.servers); allFailed {
		h.tried = 0
	}
	h.tried++
	h.next = (h.next + 1) % len(h.servers)
	return h.servers[h.next], allFailed
}

func (h *hostList) Connected() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.tried = 0
}
