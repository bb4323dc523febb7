package spout

import (
	"context"
	"log/slog"
	"testing"
	"time"

	"github.com/spout/spout/internal/checkpoint"
	"github.com/spout/spout/internal/kafka"
	"github.com/spout/spout/internal/opslog"
)

// A degraded checkpoint is sent again in a larger size, by when the next command may have begun.
func TestACheckpointThatLandsTwiceAnswersOneCommand(t *testing.T) {
	cfg := Config{Brokers: []string{"127.0.0.1:9092"}, Group: "billing", Topics: []string{"orders"}, Logger: slog.New(slog.DiscardHandler)}
	c, err := New(cfg, HandlerFunc(func(context.Context, *Record) error { return nil }))
	if err != nil {
		t.Fatal(err)
	}
	c.values, c.ops = t.Context(), &opsLink{c: c, commands: map[kafka.Partition][]*command{}}
	a := &assignment{Partition: kafka.Partition{Topic: "orders"}}
	c.owned[a.Partition] = a
	for i, action := range []string{opslog.Pause, opslog.Resume} {
		c.ops.enqueue(&command{Command: &opslog.Command{Action: action, Topic: "orders", Expires: time.Now().Add(time.Hour)}, sequence: int64(i + 1)})
	}
	l := c.beginLease(a, [16]byte{}, position{}, checkpoint.At(0), true)
	paused := l.pending()
	c.committer.landed(paused)
	c.answered(c.ops.replies[0].to)
	if c.committer.landed(paused); len(c.ops.replies) != 1 {
		t.Fatalf("the pause's checkpoint also answered the resume: %+v", c.ops.replies[1].result)
	}
	if c.committer.landed(l.pending()); len(c.ops.replies) != 2 {
		t.Error("the resume's checkpoint did not answer it")
	}
}
