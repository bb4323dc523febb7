package chaos

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/spout/spout/integration/internal/harness"
	"github.com/spout/spout/integration/internal/proxy"
)

const brokers = 3

// A cluster is brokers for runs. Those of startCluster are three, and can be reached through a proxy.
type cluster struct {
	*harness.Cluster
	proxy   *proxy.Proxy
	proxied []string
	binary  string

	// whole is held for writing while a broker is killed, and to change runs.
	whole sync.RWMutex
	runs  []*run
}

// join counts a run among those that a broker's death disturbs, until its test ends.
func (c *cluster) join(r *run) {
	c.whole.Lock()
	defer c.whole.Unlock()
	c.runs = append(c.runs, r)
	r.t.Cleanup(func() {
		c.whole.Lock()
		defer c.whole.Unlock()
		c.runs = slices.DeleteFunc(c.runs, func(other *run) bool { return other == r })
	})
}

func startCluster(t *testing.T) *cluster {
	c := &cluster{binary: harness.Build(t, "member")}
	port, proxyPort := harness.Ports(t), harness.Ports(t)
	settings := map[string]string{
		"group.consumer.session.timeout.ms": fmt.Sprint(session.Milliseconds()),
		// It would move the coordinator at a time when no fault is declared.
		"auto.leader.rebalance.enable": "false",
	}
	for i := range brokers {
		c.proxied = append(c.proxied, fmt.Sprintf("127.0.0.1:%d", proxyPort+i))
		settings[fmt.Sprintf("%d:advertised.listeners", i+1)] = fmt.Sprintf("PLAINTEXT://127.0.0.1:%d,PROXIED://%s", port+i, c.proxied[i])
	}
	c.Cluster = harness.Start(t, harness.Options{Brokers: brokers, Port: port, Settings: settings, Listeners: map[string]string{"PROXIED": "PLAINTEXT"}})
	targets := map[string]string{}
	for i, addr := range c.proxied {
		targets[addr] = c.Listeners["PROXIED"][i]
	}
	c.proxy = proxy.Start(t, targets)
	return c
}

// ask repeats a question to Kafka until it is answered.
func (r *run) ask(what string, question func(context.Context) error) {
	r.t.Helper()
	harness.Eventually(r.t, what, func() error {
		ctx, cancel := context.WithTimeout(r.t.Context(), 10*time.Second)
		defer cancel()
		err := question(ctx)
		if err != nil {
			time.Sleep(200 * time.Millisecond)
		}
		return err
	})
}

// awaitReplicas waits until every replica is in sync, so that any one broker may die.
func (r *run) awaitReplicas() (partitions kadm.PartitionDetails) {
	r.ask("every replica to be in sync", func(ctx context.Context) error {
		topics, err := r.admin.ListTopicsWithInternal(ctx)
		topics.EachPartition(func(p kadm.PartitionDetail) {
			if len(p.ISR) < brokers || p.Leader < 0 {
				err = fmt.Errorf("%s/%d has leader %d and %v in sync", p.Topic, p.Partition, p.Leader, p.ISR)
			}
		})
		partitions = topics[r.Topic].Partitions
		return cmp.Or(err, topics.Error())
	})
	return partitions
}

// stableMembers returns the members' ids, or an error unless the group is at rest with exactly those that run.
func (r *run) stableMembers(ctx context.Context) (ids []string, err error) {
	var state string
	var names, want []string
	if r.protocol == "classic" {
		groups, describeErr := r.admin.DescribeGroups(ctx, r.Group)
		state, err = groups[r.Group].State, cmp.Or(describeErr, groups.Error())
		for _, m := range groups[r.Group].Members {
			ids, names = append(ids, m.MemberID), append(names, m.ClientID)
		}
	} else {
		groups, describeErr := r.admin.DescribeConsumerGroups(ctx, r.Group)
		state, err = groups[r.Group].State, cmp.Or(describeErr, groups.Error())
		for _, m := range groups[r.Group].Members {
			ids, names = append(ids, m.MemberID), append(names, m.ClientID)
		}
	}
	for _, m := range r.Running() {
		want = append(want, m.Name)
	}
	slices.Sort(ids)
	if slices.Sort(names); err == nil && (state != "Stable" || !slices.Equal(names, want)) {
		err = fmt.Errorf("the group is %s with %v, and %v are running", state, names, want)
	}
	return ids, err
}

// awaitGroup waits until the group has been at rest for some time. Past a session
// timeout, that shows that each member is heard and knows what it owns.
func (r *run) awaitGroup(rest time.Duration) {
	var since time.Time
	var resting []string
	r.ask("the group to be at rest", func(ctx context.Context) error {
		ids, err := r.stableMembers(ctx)
		if err != nil {
			resting = nil
			return err
		}
		if !slices.Equal(ids, resting) {
			resting, since = ids, time.Now()
		}
		if rest > 0 && time.Since(since) < rest {
			return fmt.Errorf("it has rested for only %v", time.Since(since))
		}
		return nil
	})
}
