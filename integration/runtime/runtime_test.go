package runtime_test

import (
	"flag"
	"testing"

	"github.com/spout/spout/integration/internal/harness"
	"github.com/spout/spout/internal/behavior"
)

func TestMain(m *testing.M) {
	// These tests mostly wait, so many can share a core. The command line still wins.
	if err := flag.Set("test.parallel", "6"); err != nil {
		panic(err)
	}
	harness.Main(m)
}

func TestBehavior(t *testing.T) {
	behavior.Run(t, func(t *testing.T) behavior.Kafka { return behavior.Kafka{Brokers: harness.Shared(t).Brokers} })
}

func TestCommitsGoOnUnderASmallMetadataLimit(t *testing.T) {
	cluster := harness.Start(t, harness.Options{Settings: map[string]string{"offset.metadata.max.bytes": "64"}})
	behavior.CheckpointDoesNotFit(behavior.NewScene(t, behavior.Kafka{Brokers: cluster.Brokers}), 2000)
}
