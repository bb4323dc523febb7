package console

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spout/spout/offsets"
	"github.com/spout/spout/ops"
)

const (
	// Rates are taken over one to two of these, since plain consumers commit seconds apart.
	trendWindow = 10 * time.Second
	// stuckAfter tells a record that keeps failing from an ordinary retry.
	stuckAfter = 5 * time.Second
	// stalledAfter is longer than consumers usually leave between commits.
	stalledAfter = 90 * time.Second
	// behindAfter is how many seconds of work make a backlog.
	behindAfter = 10
)

// A survey is every group at one moment. It is never changed once it is made.
type survey struct {
	groups []*watched
	byName map[string]*watched
	// incomplete says why some groups may be missing.
	incomplete error
}

// watched is a group, with what only watching it can tell.
type watched struct {
	offsets.Group
	// owners has the partitions that a member reports on in the ops topic.
	owners  map[offsets.TopicPartition]owner
	history history
	// base is the description that rates are taken from, and nextBase will take its place.
	base, nextBase *offsets.Group
	// waiting says since when each commit has stood still with records after it.
	waiting map[offsets.TopicPartition]standstill
	trend   *offsets.Trend
}

type standstill struct {
	offset int64
	since  time.Time
}

func (c *console) survey(ctx context.Context) (reading[*survey], error) {
	r, err := c.surveys.get(ctx, "", "", c.loadSurvey)
	if err == nil && r.problem == nil {
		r.problem = r.value.incomplete
	}
	return r, err
}

func (c *console) loadSurvey(ctx context.Context) (*survey, error) {
	listed, listErr := c.admin.List(ctx)
	if listErr != nil && len(listed) == 0 {
		return nil, listErr
	}
	// Connect's workers and the like form groups too, but have no offsets to show.
	listed = slices.DeleteFunc(listed, func(l offsets.Listing) bool {
		return l.ProtocolType != "" && l.ProtocolType != "consumer" || l.Type != "classic" && l.Type != "consumer"
	})
	names, listings := make([]string, len(listed)), map[string]offsets.Listing{}
	for i, l := range listed {
		names[i], listings[l.Name] = l.Name, l
	}
	groups, err := c.admin.DescribeMany(ctx, names)
	if err != nil {
		return nil, err
	}
	reporting, err := c.ops.Members(ctx)
	if err != nil {
		listErr = errors.Join(listErr, fmt.Errorf("the ops topic cannot be read: %w", err))
	}
	members := map[string][]ops.Member{}
	for _, m := range reporting {
		members[m.Group] = append(members[m.Group], m)
	}
	var before map[string]*watched
	if last := c.last.Load(); last != nil {
		before = last.byName
	}
	s := &survey{byName: make(map[string]*watched, len(groups)), incomplete: listErr}
	for _, g := range groups {
		if errors.Is(g.Err, offsets.ErrGroupNotFound) {
			continue // deleted between the two requests
		}
		if g.Err != nil {
			g.Listing = listings[g.Name]
		}
		w := watch(g, members[g.Name], before[g.Name])
		s.groups, s.byName[g.Name] = append(s.groups, w), w
	}
	c.last.Store(s)
	return s, nil
}

// watch continues before, which is nil for a group that is new.
func watch(g offsets.Group, members []ops.Member, before *watched) *watched {
	if before == nil {
		before = &watched{}
	}
	w := &watched{Group: g, owners: ownersOf(g, members), history: before.history, base: before.base, nextBase: before.nextBase}
	if g.Lag() == offsets.None {
		return w
	}
	w.history = w.history.with(sample{g.At, g.Lag(), g.Unfinished()})
	if w.nextBase == nil || g.At.Sub(w.nextBase.At) >= trendWindow {
		w.base, w.nextBase = w.nextBase, &g
	}
	if w.base == nil {
		w.base = &g
	}
	if w.base != &g {
		trend, _ := g.Since(*w.base)
		w.trend = &trend
	}
	w.waiting = map[offsets.TopicPartition]standstill{}
	for _, p := range g.Partitions {
		// A lag of 1 may be a transaction's marker, which some consumers never commit past.
		if p.Lag <= 1 || p.Owner == nil || w.paused(p) {
			continue
		}
		was, waited := before.waiting[p.TopicPartition]
		if !waited || was.offset != p.Offset {
			was = standstill{p.Offset, g.At}
		}
		w.waiting[p.TopicPartition] = was
	}
	return w
}

// health is one word for how a group is doing.
type health string

const (
	healthUnreadable  health = "unreadable"
	healthOutOfRange  health = "out-of-range"
	healthPaused      health = "paused"
	healthOutage      health = "outage"
	healthStuck       health = "stuck"
	healthStalled     health = "stalled"
	healthRebalancing health = "rebalancing"
	healthStopped     health = "stopped"
	healthBehind      health = "behind"
	healthRunning     health = "running"
)

func (w *watched) health() health {
	some := func(is func(offsets.Partition) bool) bool { return slices.ContainsFunc(w.Partitions, is) }
	switch {
	case w.Err != nil || some(func(p offsets.Partition) bool { return p.Err != nil || w.status(p).ReadError != "" }):
		return healthUnreadable
	case some(outOfRange):
		return healthOutOfRange
	case some(func(p offsets.Partition) bool { return w.status(p).Outage && !w.paused(p) }):
		return healthOutage
	case some(func(p offsets.Partition) bool { return len(w.stuck(p)) > 0 && !w.paused(p) }):
		return healthStuck
	case some(w.paused):
		return healthPaused
	case !w.Active() && !w.live():
		return healthStopped
	case w.Active() && w.State != "Stable":
		return healthRebalancing
	case some(w.stalled):
		return healthStalled
	case w.trend != nil && float64(w.trend.Remaining) > max(behindAfter*w.trend.Finished, float64(len(w.Partitions))):
		return healthBehind
	}
	return healthRunning
}

func outOfRange(p offsets.Partition) bool {
	return p.Lag != offsets.None && (p.Offset < p.Start || p.Offset > p.End)
}

func (w *watched) stalled(p offsets.Partition) bool {
	still, waits := w.waiting[p.TopicPartition]
	return waits && w.At.Sub(still.since) >= stalledAfter
}
