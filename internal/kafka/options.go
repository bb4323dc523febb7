package kafka

import (
	"context"
	"errors"
	"fmt"
	"net"
	"reflect"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"
)

// reserved are the client options that would break a promise, or that Spout
// sets itself, with what to use instead.
var reserved = []struct{ option, instead string }{
	{"SeedBrokers", "set Brokers"},
	{"WithContext", "cancel the context of Run"},
	{"ConsumeTopics", "set Topics"},
	{"ConsumePartitions", "set Topics"},
	{"ConsumeRegex", "set TopicPattern"},
	{"ConsumeExcludeTopics", "set TopicPattern"},
	{"ConsumeStartOffset", "set Start"},
	{"ConsumeResetOffset", "set OutOfRange"},
	{"KeepControlRecords", "handlers never see transaction markers"},
	{"KeepRetryableFetchErrors", "Spout retries fetches itself"},
	{"WithPools", "handlers may keep a record's bytes"},
	{"RequiredAcks", "a dead letter needs every in-sync replica"},
	{"TransactionalID", "set ExactlyOnce"},
	{"ManualFlushing", "dead letters are written at once"},
	{"DefaultProduceTopicAlways", "set DeadLetterTopic"},
}

// Check returns an error if the user's options are invalid or conflict with Spout's.
func (d Dialer) Check() error {
	for _, opt := range d.Options {
		if opt == nil {
			return errors.New("one is nil")
		}
		if _, ok := opt.(kgo.GroupOpt); ok {
			return errors.New("group options are Spout's to set; use Group, Balancers, InstanceID and the timeouts in Config")
		}
	}
	// Options are opaque, so they are told apart by their effect on a client
	// that cannot connect. The isolation level starts as Spout would set it.
	probe := func(options []kgo.Opt) (*kgo.Client, error) {
		return kgo.NewClient(slices.Concat(commonDefaults, []kgo.Opt{kgo.FetchIsolationLevel(d.isolation()), kgo.SeedBrokers(d.Brokers...)}, options, []kgo.Opt{
			kgo.DialTLSConfig(nil),
			kgo.Dialer(func(context.Context, string, string) (net.Conn, error) { return nil, net.ErrClosed }),
		})...)
	}
	plain, err := probe(nil)
	if err != nil {
		return err
	}
	defer plain.Close()
	theirs, err := probe(d.Options)
	if err != nil {
		return err
	}
	defer theirs.Close()
	if plain.OptValue(kgo.FetchIsolationLevel) != theirs.OptValue(kgo.FetchIsolationLevel) {
		return errors.New("kgo.FetchIsolationLevel conflicts with Spout: set ReadUncommitted")
	}
	for _, r := range reserved {
		if !reflect.DeepEqual(plain.OptValues(r.option), theirs.OptValues(r.option)) {
			return fmt.Errorf("kgo.%s conflicts with Spout: %s", r.option, r.instead)
		}
	}
	return nil
}
