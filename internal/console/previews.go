package console

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"io"
	"mime"
	"net/http"
	"slices"
	"sync"
	"time"
)

const (
	previewLife      = 5 * time.Minute
	mostPreviews     = 100
	mostRequestBytes = 64 << 10
	changeTimeout    = 2 * time.Minute
)

// A request asks what an action would do. Each action reads the fields that concern it.
type request struct {
	Action    string `json:"action"`
	Group     string `json:"group"`
	Topic     string `json:"topic"`
	Partition *int32 `json:"partition"`
	Offset    *int64 `json:"offset"`

	// To is a reset's scenario, and Value its offset, shift or time.
	To    string `json:"to"`
	Value string `json:"value"`

	// These choose the letters of a replay.
	Error       string `json:"error"`
	OriginTopic string `json:"origin_topic"`
	OriginGroup string `json:"origin_group"`

	// reason tells the ops log where the request came from.
	reason string
}

// A preview is what an action would do, in words and figures.
type preview struct {
	// ID executes it. There is none if there is nothing to do, or the console is read-only.
	ID       string     `json:"id,omitempty"`
	Summary  string     `json:"summary"`
	Warnings []string   `json:"warnings,omitempty"`
	Columns  []string   `json:"columns,omitempty"`
	Rows     [][]string `json:"rows,omitempty"`
	// MoreRows is how many were left out.
	MoreRows int `json:"more_rows,omitempty"`
	// Command does the same from a terminal.
	Command string `json:"command,omitempty"`

	execute func(context.Context) (outcome, error)
	expires time.Time
}

type outcome struct {
	Summary  string   `json:"summary"`
	Warnings []string `json:"warnings,omitempty"`
	// Partial says that some of the change was refused or not confirmed.
	Partial bool `json:"partial,omitempty"`
	// Undo is a command that takes the change back.
	Undo string `json:"undo,omitempty"`
}

// previews are the only way to a write: nothing is executed that was not shown first, or twice.
type previews struct {
	mu   sync.Mutex
	held []preview
}

func (ps *previews) hold(p preview) string {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	p.ID, p.expires = rand.Text(), time.Now().Add(previewLife)
	ps.held = append(slices.Delete(ps.held, 0, max(len(ps.held)+1-mostPreviews, 0)), p)
	return p.ID
}

func (ps *previews) take(id string) (preview, bool) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	i := slices.IndexFunc(ps.held, func(p preview) bool { return p.ID == id })
	if i < 0 {
		return preview{}, false
	}
	p := ps.held[i]
	ps.held = slices.Delete(ps.held, i, i+1)
	return p, time.Now().Before(p.expires)
}

func (ps *previews) clear() {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	ps.held = nil
}

func parseRequest(body io.Reader) (request, error) {
	var q request
	decoder := json.NewDecoder(body)
	decoder.DisallowUnknownFields()
	err := decoder.Decode(&q)
	if _, large := errors.AsType[*http.MaxBytesError](err); large {
		return q, refuse(http.StatusRequestEntityTooLarge, "a request may have %d bytes", mostRequestBytes)
	}
	switch {
	case err != nil:
		return q, badRequest("the request is not valid: %.200s", err.Error())
	case decoder.More():
		return q, badRequest("the request has text after its JSON")
	case q.Partition != nil && *q.Partition < 0, q.Offset != nil && *q.Offset < 0:
		return q, badRequest("a partition or an offset cannot be negative")
	case q.Offset != nil && q.Partition == nil, q.Partition != nil && q.Topic == "":
		return q, badRequest("an offset needs its partition, and a partition its topic")
	case q.Action != "replay" && q.Group == "":
		return q, badRequest("the request names no group")
	case q.Topic != "" || q.Action == "replay":
		return q, checkTopic(q.Topic)
	}
	return q, nil
}

func (c *console) servePreview(r *http.Request) (preview, error) {
	if media, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type")); media != "application/json" {
		return preview{}, refuse(http.StatusUnsupportedMediaType, "send the request as application/json")
	}
	q, err := parseRequest(http.MaxBytesReader(nil, r.Body, mostRequestBytes))
	if err != nil {
		return preview{}, err
	}
	q.reason = "in the console, from " + hostOf(r.RemoteAddr)
	ctx, cancel := context.WithTimeout(r.Context(), changeTimeout)
	defer cancel()
	p, err := c.preview(ctx, q)
	if err == nil && p.execute != nil && c.cfg.AllowWrites {
		p.ID = c.previews.hold(p)
	}
	return p, err
}

func (c *console) preview(ctx context.Context, q request) (preview, error) {
	switch q.Action {
	case "skip", "retry", "pause", "resume":
		return c.previewCommand(ctx, q)
	case "reset":
		return c.previewReset(ctx, q)
	case "replay":
		return c.previewReplay(ctx, q)
	}
	return preview{}, badRequest("%.40q is not an action: use skip, retry, pause, resume, reset or replay", q.Action)
}

func (c *console) serveExecute(r *http.Request) (outcome, error) {
	if !c.cfg.AllowWrites {
		return outcome{}, refuse(http.StatusForbidden, "this console is read-only: start it with --allow-writes")
	}
	c.writing.Lock()
	defer c.writing.Unlock()
	p, valid := c.previews.take(r.PathValue("id"))
	if !valid {
		return outcome{}, refuse(http.StatusGone, "that preview has expired or was already executed: preview it again")
	}
	// Closing the page does not cut a change short.
	ctx, cancel := context.WithTimeout(c.tasks.ctx, changeTimeout)
	defer cancel()
	done, err := p.execute(ctx)
	c.tasks.changes.Add(1)
	if err != nil {
		c.cfg.Logger.Error("a change failed", "from", r.RemoteAddr, "preview", p.Summary, "error", err)
	} else {
		c.cfg.Logger.Info("a change was made", "from", r.RemoteAddr, "outcome", done.Summary, "partial", done.Partial, "undo", done.Undo)
	}
	return done, err
}

func (c *console) command(args ...string) string {
	if c.cfg.CommandLine == nil {
		return ""
	}
	return c.cfg.CommandLine(args...)
}
