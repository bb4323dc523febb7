package sagatest

import (
	"crypto/rand"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/spout/spout"
	"github.com/spout/spout/saga"
)

var outboxTests = []func(*scene){
	aMissingTopicHoldsUpOnlyItsSender,
	aRefusedMessageTakesNoOtherWithIt,
	aSagaDropsWhatTheOutboxRepeats,
	aCleanStopEmptiesTheOutbox,
}

// firstCopies returns the words of records, without the repeats.
func firstCopies(records []*kgo.Record) (words []string) {
	seen := map[string]bool{}
	for _, r := range records {
		id, _ := (&spout.Record{Headers: r.Headers}).Header(saga.MessageIDHeader)
		if !seen[string(id)] {
			seen[string(id)] = true
			words = append(words, strings.Trim(string(r.Value), `"`))
		}
	}
	return words
}

func (s *scene) expectSent(topic string, want ...string) {
	s.Helper()
	if got := firstCopies(s.read(topic, len(want))); !slices.Equal(got, want) {
		s.Errorf("%s has %q, want %q", topic, got, want)
	}
}

func (s *scene) awaitRefusal(text string) {
	s.Helper()
	s.await("an error in the outbox", func() bool { return s.count(`spout_saga_outbox WHERE error LIKE '%`+text+`%'`) > 0 })
}

func aMissingTopicHoldsUpOnlyItsSender(s *scene) {
	missing := s.out + "-later"
	s.also = func(i *instance, word string) error {
		// Passing the headers on must not make both messages one.
		i.Send(s.out, i.ID, word, i.Record.Headers...)
		if word == "a1" {
			i.Send(missing, i.ID, "a2")
			i.Send(s.out, i.ID, "a3", i.Record.Headers...)
		}
		return nil
	}
	s.start()
	s.tell("start", "a", "a1", messageID("1"))
	s.awaitRefusal("create the topic")
	s.tell("on", "a", "a4")
	s.awaitDiary("a", "a1 a4")
	s.tell("start", "b", "b1")
	s.expectSent(s.out, "a1", "b1")
	s.create(missing, 1, nil)
	s.settle()
	s.expectSent(missing, "a2")
	s.expectSent(s.out, "a1", "b1", "a3", "a4")
}

func aRefusedMessageTakesNoOtherWithIt(s *scene) {
	small := s.out + "-small"
	s.create(small, 1, map[string]*string{"max.message.bytes": new("1000")})
	s.also = func(i *instance, word string) error {
		for word == "large" && len(i.State) < 200 {
			i.State = append(i.State, rand.Text()) // which does not compress
		}
		i.Send(small, "", strings.Join(i.State, ""))
		return nil
	}
	s.produce(s.record("start", "a", "large"), s.record("start", "b", "small"))
	s.start()
	s.awaitRefusal("raise its max.message.bytes")
	s.expectSent(small, "small")
}

func aSagaDropsWhatTheOutboxRepeats(s *scene) {
	gate := s.out + "-later"
	s.also = func(i *instance, word string) error {
		if word == "send" {
			i.Send(gate, "", "")
			i.Send(s.in, "b", entry{"b", "received"}, header("kind", "or-start"))
		}
		return nil
	}
	s.start()
	s.tell("start", "a", "send")
	s.awaitRefusal("create the topic")
	// A crash between publishing and deleting has the same effect.
	s.exec(`INSERT INTO spout_saga_outbox (saga, lane, message) SELECT saga, lane, message FROM spout_saga_outbox`)
	s.create(gate, 1, nil)
	s.read(s.in, 3)
	s.expect("b", "received")
}

func aCleanStopEmptiesTheOutbox(s *scene) {
	s.also = func(i *instance, word string) error {
		i.Send(s.out, i.ID, word)
		return nil
	}
	s.tell("start", "a", "last")
	stop := s.start()
	s.awaitDiary("a", "last")
	stop()
	s.expectRows("spout_saga_outbox", 0)
	s.expectRows("spout_saga_leases", 0)
	s.expectSent(s.out, "last")
}
