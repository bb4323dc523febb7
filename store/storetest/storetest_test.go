package storetest

import (
	"context"
	"errors"
	"maps"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/spout/spout"
)

// flaws are the ways in which memory can be broken, each with the check that must notice.
var flaws = map[string]string{
	"cuts long metadata":              "RoundTrip",
	"rounds offsets":                  "RoundTrip",
	"invents a checkpoint on a claim": "RoundTrip",
	"never moves back":                "Replace",
	"keeps old metadata":              "Replace",
	"folds the case of groups":        "GroupNames",
	"cuts long groups":                "GroupNames",
	"ignores the topic":               "Topics",
	"loads one page":                  "ManyPartitions",
	"deletes before it writes":        "AtomicSave",
	"writes in two steps":             "AtomicSave",
	"does not fence":                  "Fencing",
	"does not fence Reset":            "Fencing",
	"fences only once saved":          "Fencing",
	"refuses without ErrFenced":       "Fencing",
	"fences the whole group":          "ClaimScope",
	"counts claims without a lock":    "RivalClaims",
	"checks and then writes":          "ClaimDuringSaves",
	"skips damage":                    "Damage",
	"drops all on damage":             "Damage",
	"clears damage on a claim":        "Damage",
	"is empty while down":             "Outage",
	"drops writes while down":         "Outage",
	"hangs while down":                "Outage",
	"forgets claims in an outage":     "Outage",
	"forgets saves in an outage":      "Outage",
	"never comes back":                "Outage",
}

// memory is a correct store, but for its flaw. Its sleeps are in virtual time.
type memory struct {
	flaw string

	mu      sync.Mutex
	saved   map[spout.Claim]spout.Checkpoint
	tokens  map[spout.Claim]int64
	damaged map[spout.Claim]bool
	down    bool
}

var errDown = errors.New("down")

func newSubject(flaw string) Subject {
	m := &memory{flaw: flaw, saved: map[spout.Claim]spout.Checkpoint{}, tokens: map[spout.Claim]int64{}, damaged: map[spout.Claim]bool{}}
	locked := func(do func()) error {
		m.mu.Lock()
		defer m.mu.Unlock()
		do()
		return nil
	}
	return Subject{
		Open: func(context.Context) (spout.Store, error) { return m, nil },
		Damage: func(_ context.Context, group, topic string, partition int32) error {
			return locked(func() { m.damaged[m.key(group, topic, partition)] = true })
		},
		Stop: func(context.Context) error { return locked(func() { m.down = true }) },
		Start: func(context.Context) error {
			return locked(func() {
				m.down = flaw == "never comes back"
				maps.DeleteFunc(m.tokens, func(spout.Claim, int64) bool { return flaw == "forgets claims in an outage" })
				maps.DeleteFunc(m.saved, func(spout.Claim, spout.Checkpoint) bool { return flaw == "forgets saves in an outage" })
			})
		},
	}
}

func (m *memory) key(group, topic string, partition int32) spout.Claim {
	switch m.flaw {
	case "folds the case of groups":
		group = strings.ToLower(group)
	case "cuts long groups":
		group = group[:min(len(group), 255)]
	case "ignores the topic":
		topic = ""
	}
	return spout.Claim{Group: group, Topic: topic, Partition: partition}
}

// enter takes the lock after a round trip's time.
func (m *memory) enter() {
	time.Sleep(time.Millisecond)
	m.mu.Lock()
}

// pause lets others in.
func (m *memory) pause(d time.Duration) {
	m.mu.Unlock()
	time.Sleep(d)
	m.mu.Lock()
}

func (m *memory) Load(_ context.Context, group string) (all []spout.Checkpoint, err error) {
	m.enter()
	defer m.mu.Unlock()
	switch {
	case m.down && m.flaw == "is empty while down":
		return nil, nil
	case m.down && m.flaw == "hangs while down":
		m.pause(time.Hour)
		return nil, errDown
	case m.down:
		return nil, errDown
	}
	for key, c := range m.saved {
		switch {
		case key.Group != m.key(group, "", 0).Group:
		case m.flaw == "loads one page" && len(all) == 100:
		case !m.damaged[key]:
			all = append(all, c)
		case m.flaw == "drops all on damage":
			return nil, spout.ErrDamaged
		case m.flaw != "skips damage":
			err = spout.ErrDamaged
		}
	}
	return all, err
}

func (m *memory) Claim(_ context.Context, group, topic string, partition int32) (spout.Claim, error) {
	m.enter()
	defer m.mu.Unlock()
	if m.down {
		return spout.Claim{}, errDown
	}
	key := m.key(group, topic, partition)
	token := m.tokens[key] + 1
	switch _, saved := m.saved[key]; {
	case m.flaw == "counts claims without a lock":
		m.pause(time.Millisecond)
	case m.flaw == "invents a checkpoint on a claim" && !saved:
		m.saved[key] = spout.Checkpoint{Topic: topic, Partition: partition}
	case m.flaw == "clears damage on a claim" && m.damaged[key]:
		delete(m.saved, key)
	case m.flaw == "fences the whole group":
		maps.DeleteFunc(m.tokens, func(other spout.Claim, _ int64) bool { return other.Group == group })
	}
	m.tokens[key] = token
	return spout.Claim{Group: group, Topic: topic, Partition: partition, Token: token}, nil
}

func (m *memory) Save(_ context.Context, claim spout.Claim, c spout.Checkpoint) error {
	return m.write(claim, c, m.flaw != "does not fence")
}

func (m *memory) Reset(_ context.Context, claim spout.Claim, c spout.Checkpoint) error {
	return m.write(claim, c, m.flaw != "does not fence Reset")
}

func (m *memory) write(claim spout.Claim, c spout.Checkpoint, fence bool) error {
	m.enter()
	defer m.mu.Unlock()
	key := m.key(claim.Group, claim.Topic, claim.Partition)
	old, saved := m.saved[key]
	switch {
	case m.down && m.flaw == "drops writes while down":
		return nil
	case m.down:
		return errDown
	case !fence || claim.Token == m.tokens[key] || m.flaw == "fences only once saved" && !saved:
	case m.flaw == "refuses without ErrFenced":
		return errors.New("conflict")
	default:
		return spout.ErrFenced
	}
	switch m.flaw {
	case "cuts long metadata":
		c.Metadata = c.Metadata[:min(len(c.Metadata), 65535)]
	case "rounds offsets":
		c.Offset = int64(float64(c.Offset))
	case "never moves back":
		c.Offset = max(c.Offset, old.Offset)
	case "keeps old metadata":
		if c.Metadata == "" {
			c.Metadata = old.Metadata
		}
	case "deletes before it writes":
		delete(m.saved, key)
		m.pause(3 * time.Millisecond)
	case "writes in two steps":
		old.Offset = c.Offset
		m.saved[key] = old
		m.pause(3 * time.Millisecond)
	case "checks and then writes":
		m.pause(3 * time.Millisecond)
	}
	m.saved[key] = c
	delete(m.damaged, key)
	return nil
}

// verdict runs one check in virtual time, where the races always happen.
func verdict(t *testing.T, c check, flaw string) (err error) {
	synctest.Test(t, func(t *testing.T) {
		err = c.on(t.Context(), newSubject(flaw))
		time.Sleep(2 * time.Hour) // until a call that hangs has returned
	})
	return err
}

func TestASoundStorePasses(t *testing.T) {
	for _, c := range checksFor(newSubject("")) {
		if err := verdict(t, c, ""); err != nil {
			t.Errorf("%s: %v", c.name, err)
		}
	}
}

func TestEachFlawIsFoundAndEachCheckFindsOne(t *testing.T) {
	unfound := maps.Clone(flaws)
	for _, c := range checksFor(newSubject("")) {
		before := len(unfound)
		for flaw, finder := range flaws {
			if finder != c.name {
				continue
			}
			if err := verdict(t, c, flaw); err != nil {
				t.Logf("a store that %s: %v", flaw, err)
				delete(unfound, flaw)
			}
		}
		if len(unfound) == before {
			t.Errorf("%s failed no store", c.name)
		}
	}
	for flaw, finder := range unfound {
		t.Errorf("%s passed a store that %s", finder, flaw)
	}
}
