// Package sagatest has the tests of package saga that run twice: on SQLite and
// the embedded broker, and on PostgreSQL and real Kafka.
package sagatest

import (
	"context"
	"crypto/rand"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/spout/spout"
	"github.com/spout/spout/saga"
	"github.com/spout/spout/store/sqlstore"
)

const patience = time.Minute

// hang is the word whose step waits for the end of its context.
const hang = "hang"

// Run runs every test. database returns the URL of an empty one.
func Run(t *testing.T, brokers []string, database func(*testing.T) string) {
	for _, test := range slices.Concat(messageTests, timeoutTests, outboxTests) {
		name := runtime.FuncForPC(reflect.ValueOf(test).Pointer()).Name()
		t.Run(name[strings.LastIndex(name, ".")+1:], func(t *testing.T) {
			t.Parallel()
			test(newScene(t, brokers, database(t)))
		})
	}
}

// diary is the state: the word of each step that took effect.
type diary []string

type instance = saga.Instance[diary]

type entry struct{ ID, Word string }

// scene is one kind of saga. A record's header "kind" picks its step.
type scene struct {
	*testing.T
	brokers []string
	url     string
	client  *kgo.Client
	db      *sql.DB
	in, out string

	// These may be changed before start.
	options   saga.Options
	isolation sql.IsolationLevel
	// also is called by each step once it has written its word. A timeout's word is its name.
	also func(i *instance, word string) error

	runner *saga.Runner[diary] // the last to start
	topics []string
	mu     sync.Mutex
	dead   []spout.DeadLetter
}

func newScene(t *testing.T, brokers []string, url string) *scene {
	name := "saga-" + rand.Text()
	s := &scene{
		T: t, brokers: brokers, url: url, in: name + ".in", out: name + ".out",
		options: saga.Options{Name: name, Topic: name + ".own"},
		also:    func(*instance, string) error { return nil },
	}
	var err error
	s.client, err = kgo.NewClient(kgo.SeedBrokers(brokers...), kgo.ProducerLinger(0), kgo.MetadataMinAge(10*time.Millisecond), kgo.UnknownTopicRetries(-1))
	s.check(err)
	t.Cleanup(func() {
		_, _ = kadm.NewClient(s.client).DeleteTopics(context.Background(), s.topics...)
		s.client.Close()
	})
	s.db = s.open().DB()
	s.create(s.in, 2, nil)
	s.create(s.out, 1, nil)
	s.create(s.options.Topic, 1, nil)
	return s
}

func (s *scene) check(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *scene) open() *sqlstore.Store {
	store, err := sqlstore.Open(s.Context(), s.url, sqlstore.Options{MaxTransactions: 4, Isolation: s.isolation})
	s.check(err)
	s.Cleanup(func() { _ = store.Close() })
	return store
}

func (s *scene) create(topic string, partitions int32, configs map[string]*string) {
	_, err := kadm.NewClient(s.client).CreateTopic(s.Context(), partitions, -1, configs, topic)
	s.check(err)
	s.topics = append(s.topics, topic)
	s.await("a leader", func() bool { return s.end(topic) >= 0 })
}

// end is how many records a topic has, or -1 if Kafka cannot say yet.
func (s *scene) end(topic string) (n int) {
	ends, err := kadm.NewClient(s.client).ListEndOffsets(s.Context(), topic)
	if err != nil || ends.Error() != nil || len(ends[topic]) == 0 {
		return -1
	}
	ends.Each(func(o kadm.ListedOffset) { n += int(o.Offset) })
	return n
}

// start runs a process with a store of its own.
func (s *scene) start(change ...func(*spout.Config)) (stop func()) {
	write := func(i *instance, word string) error {
		i.State = append(i.State, word)
		return s.also(i, word)
	}
	handle := func(ctx context.Context, i *instance, e entry) error {
		if e.Word == hang {
			<-ctx.Done()
			return ctx.Err()
		}
		return write(i, e.Word)
	}
	timeout := func(name string) saga.Step[diary] {
		return saga.OnTimeout(name, func(_ context.Context, i *instance) error { return write(i, name) })
	}
	id := func(e entry) string { return e.ID }
	cfg := spout.Config{
		Brokers: s.brokers, Group: s.options.Name, Store: s.open(), Sharing: spout.Static(0, 1),
		Attempts: 3, DisableBreaker: true, DeadLetterFunc: s.bury,
		Backoff: time.Millisecond, MaxBackoff: 20 * time.Millisecond, CommitInterval: 20 * time.Millisecond,
		Logger: slog.New(slog.NewTextHandler(s.Output(), nil)),
	}
	for _, change := range change {
		change(&cfg)
	}
	runner, err := saga.New(s.Context(), cfg, s.options,
		saga.Start(s.in, id, handle).When(kind("start")),
		saga.On(s.in, id, handle).When(kind("on")),
		saga.On(s.in, id, handle).When(kind("or-start")).OrStart(),
		saga.On(s.in, id, handle).When(kind("or-drop")).OrDrop(),
		saga.On(s.in, id, handle).When(kind("even-if-completed")).EvenIfCompleted(),
		saga.On(s.in, nil, handle).When(kind("by-key")),
		timeout("bell"), timeout("gong"))
	s.check(err)
	s.runner = runner
	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan error)
	go func() { ended <- runner.Run(ctx) }()
	stop = sync.OnceFunc(func() {
		cancel()
		if err := <-ended; err != nil {
			s.Error(err)
		}
	})
	s.Cleanup(stop)
	return stop
}

func kind(want string) func(*spout.Record) bool {
	return func(r *spout.Record) bool {
		got, _ := r.Header("kind")
		return string(got) == want
	}
}

func header(key, value string) spout.Header { return spout.Header{Key: key, Value: []byte(value)} }

func messageID(id string) spout.Header { return header(saga.MessageIDHeader, id) }

// record has its saga's id for a key, so that a saga's records come in order.
func (s *scene) record(kind, id, word string, headers ...spout.Header) *kgo.Record {
	value, _ := json.Marshal(entry{id, word})
	return &kgo.Record{Topic: s.in, Key: []byte(id), Value: value, Headers: append(headers, header("kind", kind))}
}

func (s *scene) tell(kind, id, word string, headers ...spout.Header) {
	s.produce(s.record(kind, id, word, headers...))
}

func (s *scene) produce(records ...*kgo.Record) {
	ctx, cancel := context.WithTimeout(s.Context(), patience)
	defer cancel()
	s.check(s.client.ProduceSync(ctx, records...).FirstErr())
}

// read waits for n records in a topic, and fails if it has more.
func (s *scene) read(topic string, n int) (records []*kgo.Record) {
	s.Helper()
	client, err := kgo.NewClient(kgo.SeedBrokers(s.brokers...), kgo.ConsumeTopics(topic))
	s.check(err)
	defer client.Close()
	ctx, cancel := context.WithTimeout(s.Context(), patience)
	defer cancel()
	for len(records) < n && ctx.Err() == nil {
		records = append(records, client.PollFetches(ctx).Records()...)
	}
	if len(records) != n || s.end(topic) != n {
		s.Fatalf("read %d of the %d records of %s, want %d", len(records), s.end(topic), topic, n)
	}
	return records
}

// resend writes a copy of a record.
func (s *scene) resend(topic string, r *kgo.Record) {
	s.produce(&kgo.Record{Topic: topic, Key: r.Key, Value: r.Value, Headers: r.Headers})
}

func (s *scene) await(what string, done func() bool) {
	s.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			s.Fatalf("gave up waiting for %s", what)
		}
	}
}

func (s *scene) count(from string) (n int) {
	s.Helper()
	s.check(s.db.QueryRow(`SELECT count(*) FROM ` + from).Scan(&n))
	return n
}

func (s *scene) exec(query string) {
	s.Helper()
	_, err := s.db.Exec(query)
	s.check(err)
}

func (s *scene) finished(topic string) bool {
	var n int
	s.check(s.db.QueryRow(`SELECT coalesce(sum(next_offset), 0) FROM spout_checkpoints JOIN spout_partitions ON id = partition_id WHERE topic = $1`, topic).Scan(&n))
	return n == s.end(topic)
}

// settle waits until every record is finished and the outbox is empty.
func (s *scene) settle() {
	s.Helper()
	empty := func() bool { return s.count("spout_saga_outbox") == 0 }
	s.await("quiet", func() bool { return s.finished(s.in) && empty() && s.finished(s.options.Topic) && empty() })
}

// diaryOf is a saga's words, with a full stop if it has completed, or "none".
func (s *scene) diaryOf(id string) string {
	s.Helper()
	words, completed, err := s.runner.Load(s.Context(), id)
	if errors.Is(err, saga.ErrNotFound) {
		return "none"
	}
	s.check(err)
	if completed {
		return strings.Join(words, " ") + "."
	}
	return strings.Join(words, " ")
}

func (s *scene) awaitDiary(id, want string) {
	s.Helper()
	s.await(fmt.Sprintf("saga %s to be %q", id, want), func() bool { return s.diaryOf(id) == want })
}

// expect settles, and then checks a saga.
func (s *scene) expect(id, want string) {
	s.Helper()
	s.settle()
	if got := s.diaryOf(id); got != want {
		s.Errorf("saga %s is %q, want %q", id, got, want)
	}
}

func (s *scene) expectRows(from string, want int) {
	s.Helper()
	if got := s.count(from); got != want {
		s.Errorf("%d rows in %s, want %d", got, from, want)
	}
}

func (s *scene) bury(_ context.Context, letter spout.DeadLetter) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.dead = append(s.dead, letter)
	return nil
}

func (s *scene) letters() []spout.DeadLetter {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.dead)
}

// expectLetters waits for one dead letter with each text in its error, and no other.
func (s *scene) expectLetters(texts ...string) []spout.DeadLetter {
	s.Helper()
	s.await("dead letters", func() bool { return len(s.letters()) >= len(texts) })
	s.settle()
	letters := s.letters()
	var errs []string
	for _, letter := range letters {
		errs = append(errs, letter.Error)
	}
	for _, text := range texts {
		if !strings.Contains(strings.Join(errs, "\n"), text) {
			s.Errorf("no dead letter says %q: %q", text, errs)
		}
	}
	if len(letters) != len(texts) {
		s.Fatalf("want %d dead letters, got %q", len(texts), errs)
	}
	return letters
}

func (s *scene) replay(letter spout.DeadLetter) {
	r := letter.Record
	s.resend(r.Topic, &kgo.Record{Key: r.Key, Value: r.Value, Headers: r.Headers})
}
