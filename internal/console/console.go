// Package console serves the web page of "spout console", and the JSON that it
// reads. It keeps nothing but recent readings of Kafka, which all pages share.
package console

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/spout/spout/deadletter"
	"github.com/spout/spout/offsets"
	"github.com/spout/spout/ops"
)

const (
	// DefaultInterval is how often Kafka is read while a page is open.
	DefaultInterval = 2 * time.Second
	// idleInterval keeps the history of lag going while none is.
	idleInterval = 15 * time.Second
)

// ErrNeedsToken refuses to serve other machines, directly or through a proxy, without a token.
var ErrNeedsToken = errors.New("a console that other machines can reach needs a token")

// Config describes a console. Only Kafka is required.
type Config struct {
	// Kafka gives the seed brokers and any security settings.
	Kafka []kgo.Opt
	// Cluster is what the page calls the cluster.
	Cluster string

	AllowWrites bool
	// Token, if set, must accompany each request for data.
	Token string
	// Hosts are accepted in the Host header, beside loopback and the address that the request came to.
	Hosts []string

	Interval time.Duration
	OpsTopic string
	// DeadLetterTopics are offered beside those that are recognised by name.
	DeadLetterTopics []string
	ReceiptsTopic    string

	// Decode returns a record as it should be shown, and why any part of it is left as it was.
	Decode func(context.Context, *kgo.Record) (*kgo.Record, error)
	// SaveUndo keeps what a plan replaces.
	SaveUndo func(*offsets.Plan) (Undo, error)
	// CommandLine spells a spout command for this cluster, to be shown beside a preview.
	CommandLine func(args ...string) string
	Logger      *slog.Logger
}

// Undo is what a reset has replaced, kept somewhere safe.
type Undo struct {
	// Command restores it.
	Command string
	// Revise is given what the members replaced, who will have moved on since the plan.
	Revise func([]offsets.Commit) error
}

type console struct {
	cfg    Config
	client *kgo.Client
	ops    *ops.Client
	admin  *offsets.Admin
	tasks  *tasks

	// last is the latest survey, which the next one continues.
	last      atomic.Pointer[survey]
	surveys   *shared[*survey]
	diagnoses *shared[offsets.Diagnosis]
	stuck     *shared[stuckRecords]
	topics    *shared[[]topicView]
	ends      *shared[string]
	summaries *shared[summaryView]
	letters   *shared[lettersView]
	pages     *shared[recordsView]

	previews previews
	// writing lets one change run at a time: two replays at once could both send a letter.
	writing sync.Mutex
}

// Serve runs a console on listener until ctx ends, and closes the listener.
func Serve(ctx context.Context, listener net.Listener, cfg Config) error {
	defer listener.Close()
	if addr, ok := listener.Addr().(*net.TCPAddr); cfg.Token == "" && (!ok || !addr.IP.IsLoopback() || len(cfg.Hosts) > 0) {
		return ErrNeedsToken
	}
	cfg.Interval = cmp.Or(cfg.Interval, DefaultInterval)
	cfg.Logger = cmp.Or(cfg.Logger, slog.Default())
	cfg.ReceiptsTopic = cmp.Or(cfg.ReceiptsTopic, deadletter.DefaultReceiptsTopic)
	client, err := kgo.NewClient(cfg.Kafka...)
	if err != nil {
		return err
	}
	defer client.Close()
	operator, err := ops.New(client, ops.Config{Topic: cfg.OpsTopic, Logger: cfg.Logger})
	if err != nil {
		return err
	}

	work := newTasks(ctx)
	defer work.stop()
	const quick, scan = 20 * time.Second, 2 * time.Minute
	c := &console{
		cfg: cfg, client: client, ops: operator, admin: operator.Admin(), tasks: work,
		surveys:   newShared[*survey](work, cfg.Interval, quick),
		diagnoses: newShared[offsets.Diagnosis](work, 5*cfg.Interval, quick),
		stuck:     newShared[stuckRecords](work, time.Minute, quick),
		topics:    newShared[[]topicView](work, 5*cfg.Interval, quick),
		ends:      newShared[string](work, cfg.Interval, quick),
		summaries: newShared[summaryView](work, time.Minute, scan),
		letters:   newShared[lettersView](work, time.Minute, scan),
		pages:     newShared[recordsView](work, cfg.Interval, quick),
	}
	work.start(c.surveyWhileIdle)

	server := &http.Server{
		Handler:           c.guard(c.routes()),
		ReadHeaderTimeout: 10 * time.Second,
		ReadTimeout:       30 * time.Second,
		IdleTimeout:       time.Minute,
		MaxHeaderBytes:    128 << 10, // a group's name may be 32 KiB before it is escaped
		ErrorLog:          slog.NewLogLogger(cfg.Logger.Handler(), slog.LevelWarn),
	}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err = <-failed:
	case <-ctx.Done():
	}
	c.awaitWrite()
	// Browsers keep spare connections that never send a request, and Shutdown would wait for them.
	closing, cancel := context.WithTimeout(context.WithoutCancel(ctx), 200*time.Millisecond)
	defer cancel()
	_ = server.Shutdown(closing) // Close ends what is left
	return errors.Join(err, server.Close())
}

func (c *console) surveyWhileIdle(ctx context.Context) {
	ticker := time.NewTicker(max(idleInterval, c.cfg.Interval))
	defer ticker.Stop()
	for {
		_, _ = c.survey(ctx) // a page that asks is told of any error
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
	}
}

// awaitWrite returns once no change is under way.
func (c *console) awaitWrite() {
	c.writing.Lock()
	defer c.writing.Unlock()
	c.previews.clear()
}
