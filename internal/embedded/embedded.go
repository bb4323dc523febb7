// Package embedded runs an in-process broker that speaks Kafka's protocol, for
// development and tests. It is franz-go's kfake with friendlier defaults.
package embedded

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"
)

// DefaultMetadataLimit is Kafka's default offset.metadata.max.bytes.
const DefaultMetadataLimit = 4096

// Config describes a broker. The zero value is one in-memory broker on a free
// loopback port.
type Config struct {
	// Listen is the first broker's host:port. An empty host is loopback and
	// port 0 is any free port. Further brokers take the following ports.
	Listen string
	// Advertise is the host that clients are told to connect to. The default
	// is the listening host, or localhost when that is a wildcard.
	Advertise string
	// Brokers is the number of brokers. The default is 1.
	Brokers int
	// DataDir keeps topics, records and offsets across restarts. Only one
	// broker at a time may use it. Empty means memory only.
	DataDir string
	// Topics maps names to partition counts. Missing topics are created, and
	// existing ones are left as they are.
	Topics map[string]int32
	// MetadataLimit is offset.metadata.max.bytes. The default is DefaultMetadataLimit.
	MetadataLimit int
	// BrokerConfigs adds to or overrides the broker's dynamic configuration.
	BrokerConfigs map[string]string
	// Options are passed to kfake last.
	Options []kfake.Opt
}

// Broker is a running cluster.
type Broker struct {
	cluster *kfake.Cluster
	addrs   []string
	lock    io.Closer
}

// Start starts a cluster, which serves until Close.
func Start(cfg Config) (*Broker, error) {
	if cfg.Brokers < 0 || cfg.MetadataLimit < 0 {
		return nil, errors.New("the number of brokers and the metadata limit cannot be negative")
	}
	opts, err := cfg.options()
	if err != nil {
		return nil, err
	}
	b := &Broker{}
	if cfg.DataDir != "" {
		if b.lock, err = lockDir(cfg.DataDir); err != nil {
			return nil, err
		}
		if err := forgetConsumerMembers(cfg.DataDir); err != nil {
			b.Close()
			return nil, err
		}
	}
	if b.cluster, err = kfake.NewCluster(opts...); err != nil {
		b.Close()
		return nil, fmt.Errorf("start the embedded broker: %w", err)
	}
	b.addrs = b.cluster.ListenAddrs()
	limitMetadata(b.cluster, cmp.Or(cfg.MetadataLimit, DefaultMetadataLimit))
	// kfake's own seeding is skipped when it loads a data directory.
	for name, partitions := range cfg.Topics {
		if err := b.cluster.CreateTopic(name, partitions, nil); err != nil && !errors.Is(err, kerr.TopicAlreadyExists) {
			b.Close()
			return nil, fmt.Errorf("create topic %q: %w", name, err)
		}
	}
	return b, nil
}

func (cfg Config) options() ([]kfake.Opt, error) {
	brokers := cmp.Or(cfg.Brokers, 1)
	listen, err := listenFunc(cfg.Listen, cfg.Advertise)
	if err != nil {
		return nil, err
	}
	configs := map[string]string{
		"group.consumer.heartbeat.interval.ms": "100",
		// kfake would apply its default of a week to compacted topics too.
		"log.retention.ms": "-1",
	}
	maps.Copy(configs, cfg.BrokerConfigs)
	// kfake's answer to this request crashes Java clients, which use Metadata if it is not offered.
	versions := kversion.Tip()
	versions.SetMaxKeyVersion(kmsg.DescribeTopicPartitions.Int16(), -1)
	opts := []kfake.Opt{
		kfake.MaxVersions(versions),
		kfake.NumBrokers(brokers),
		kfake.ListenFn(listen),
		kfake.ClusterID("spout-embedded"),
		kfake.DefaultNumPartitions(1),
		kfake.GroupMinSessionTimeout(100 * time.Millisecond),
		kfake.GroupMaxSessionTimeout(30 * time.Minute),
		kfake.BrokerConfigs(configs),
	}
	if cfg.DataDir != "" {
		opts = append(opts, kfake.DataDir(cfg.DataDir))
	}
	return append(opts, cfg.Options...), nil
}

// Addrs returns each broker's host:port, for use as seed brokers.
func (b *Broker) Addrs() []string { return append([]string(nil), b.addrs...) }

// Addr returns the first broker's host:port.
func (b *Broker) Addr() string { return b.addrs[0] }

// Cluster gives access to fault injection, leader moves and compaction.
func (b *Broker) Cluster() *kfake.Cluster { return b.cluster }

// Close stops the cluster and releases its data directory. It may be called twice.
func (b *Broker) Close() {
	if b.cluster != nil {
		b.cluster.Close()
	}
	if b.lock != nil {
		_ = b.lock.Close() // nothing was written to it
	}
}

// forgetConsumerMembers makes the members of KIP-848 groups join again after a restart.
// kfake would leave the partitions of one whose session ended meanwhile owned for ever.
func forgetConsumerMembers(dir string) error {
	path := filepath.Join(dir, "session_state.json")
	var state map[string]json.RawMessage
	data, err := os.ReadFile(path)
	if err != nil || json.Unmarshal(data, &state) != nil {
		return nil // kfake deals with a file that is missing or damaged
	}
	delete(state, "consumerGroups")
	if data, err = json.Marshal(state); err != nil {
		return err
	}
	return os.WriteFile(path, data, 0o600)
}
