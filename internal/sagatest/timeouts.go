package sagatest

import (
	"errors"
	"sync/atomic"
	"time"

	"github.com/spout/spout"
)

var timeoutTests = []func(*scene){
	aTimeoutComesOnceAndNotEarly,
	aTimeoutOnItsWayCanStillBeStopped,
	aTimeoutOutlastsItsProcess,
	aTimeoutThatFailsIsRetriedAndThenReplayed,
}

// A timeout without delay must find the state of the step that scheduled it.
func aTimeoutComesOnceAndNotEarly(s *scene) {
	const delay = 400 * time.Millisecond
	var scheduled atomic.Pointer[time.Time]
	s.also = func(i *instance, word string) error {
		switch now := time.Now(); word {
		case "begin":
			i.Schedule("bell", 0)
		case "bell":
			scheduled.Store(&now)
			i.Schedule("gong", delay)
		case "gong":
			if waited := now.Sub(*scheduled.Load()); waited < delay || i.Record != nil {
				s.Errorf("it came after %v, with record %v", waited, i.Record)
			}
		}
		return nil
	}
	for task := range 2 {
		s.start(func(cfg *spout.Config) { cfg.Sharing = spout.Static(task, 2) })
	}
	s.tell("start", "a", "begin")
	s.awaitDiary("a", "begin bell gong")
	s.settle()
	for _, r := range s.read(s.options.Topic, s.end(s.options.Topic)) {
		s.resend(r.Topic, r)
	}
	s.expect("a", "begin bell gong")
	s.expectRows("spout_saga_timeouts", 0)
}

func aTimeoutOnItsWayCanStillBeStopped(s *scene) {
	s.also = func(i *instance, word string) error {
		switch word {
		case "begin":
			i.Schedule("bell", 0)
		case "cancel":
			i.Cancel("bell")
		case "postpone":
			i.Schedule("bell", spout.Forever)
		}
		return completeOnEnd(i, word)
	}
	s.start()
	s.check(s.runner.Consumer().Pause(s.options.Topic))
	words := []string{"cancel", "postpone", "end", "nothing"}
	for _, id := range words {
		s.tell("start", id, "begin")
	}
	s.read(s.options.Topic, len(words))
	for _, word := range words {
		s.tell("on", word, word)
	}
	s.await("the messages", func() bool { return s.finished(s.in) })
	s.check(s.runner.Consumer().Resume(s.options.Topic))
	s.expect("cancel", "begin cancel")
	s.expect("postpone", "begin postpone")
	s.expect("end", "begin end.")
	s.expect("nothing", "begin nothing bell")
	s.expectRows("spout_saga_timeouts", 1)
}

func aTimeoutOutlastsItsProcess(s *scene) {
	s.also = func(i *instance, word string) error {
		if word == "begin" {
			i.Schedule("bell", time.Hour)
		}
		return nil
	}
	stop := s.start()
	s.tell("start", "a", "begin")
	s.expect("a", "begin")
	stop()
	s.exec(`UPDATE spout_saga_timeouts SET due_at = due_at - 3600000`)
	// As if it had been killed, its lease is left to run out.
	s.exec(`INSERT INTO spout_saga_leases SELECT saga, 'killed', due_at + 500 FROM spout_saga_timeouts`)
	s.start()
	s.awaitDiary("a", "begin bell")
}

func aTimeoutThatFailsIsRetriedAndThenReplayed(s *scene) {
	var mended atomic.Bool
	s.also = func(i *instance, word string) error {
		if word == "begin" {
			i.Schedule("bell", 0)
		} else if !mended.Load() {
			return errors.New("it broke")
		}
		return nil
	}
	s.start()
	s.tell("start", "a", "begin")
	letter := s.expectLetters("it broke")[0]
	s.expect("a", "begin")
	mended.Store(true)
	s.replay(letter)
	s.replay(letter)
	s.expect("a", "begin bell")
}
