package zookeeper

import (
	"context"
	"errors"
	"fmt"

	"github.com/go-zookeeper/zk"

	"github.com/spout/spout"
	"github.com/spout/spout/store/internal/rules"
)

// Claim implements [spout.Store]. It fences other Spouts, but not Storm. It
// fails with a [*spout.ConfigError] if the partition's node is another topic's,
// or if its offset is kept in the other layout.
func (s *Store) Claim(ctx context.Context, group, topic string, partition int32) (spout.Claim, error) {
	if err := rules.CheckPartition(group, topic, partition); err != nil {
		return spout.Claim{}, wrap(err)
	}
	claim, err := call(ctx, s.session, func() (spout.Claim, error) {
		claim := rules.NewClaim(group, topic, partition)
		if err := s.inspect(claim); err != nil {
			return spout.Claim{}, err
		}
		if err := s.take(ctx, claim); err != nil {
			return spout.Claim{}, err
		}
		return claim, nil
	})
	return claim, wrap(err)
}

// inspect refuses a claim that would hide or overwrite an offset, and notes the broker to name.
func (s *Store) inspect(claim spout.Claim) error {
	if _, err := s.session.Sync("/"); err != nil {
		return err
	}
	at := s.nodePath(claim, s.perTopic)
	data, found, err := s.session.get(at)
	if err != nil {
		return err
	}
	n, err := decodeNode(data)
	if err == nil && n.Topic != claim.Topic && !s.perTopic {
		return sharedNode(at, n.Topic, claim)
	}
	if !found {
		if err := s.checkOtherLayout(claim); err != nil {
			return err
		}
	}
	if leader, ok := s.session.leaderOf(claim.Topic, claim.Partition); ok {
		n.Broker = leader
	}
	s.leaders.Store(at, n.Broker)
	return nil
}

func (s *Store) checkOtherLayout(claim spout.Claim) error {
	at := s.nodePath(claim, !s.perTopic)
	data, _, err := s.session.get(at)
	if n, unreadable := decodeNode(data); unreadable != nil || n.Topic != claim.Topic {
		return err
	}
	layout := "topic"
	if s.perTopic {
		layout = "flat"
	}
	return &spout.ConfigError{Field: "Store", Problem: fmt.Sprintf(
		"the offset of %s/%d is in %s: use layout=%s in the URL, or copy the offsets to another root", claim.Topic, claim.Partition, at, layout)}
}

func sharedNode(at, topic string, claim spout.Claim) error {
	return &spout.ConfigError{Field: "Store", Problem: fmt.Sprintf(
		"%s belongs to topic %s, so %s cannot use it: give each topic its own group, or use layout=topic in the URL", at, topic, claim.Topic)}
}

// take swaps the token's node for the one before it.
func (s *Store) take(ctx context.Context, claim spout.Claim) error {
	at := s.ownerPath(claim)
	for ctx.Err() == nil {
		if err := s.session.ensure(at, marshal(owner{Topic: claim.Topic})); err != nil {
			return err
		}
		o, err := s.ownerOf(claim)
		if err != nil {
			return err
		}
		if o.Topic != "" && o.Topic != claim.Topic {
			return sharedNode(at, o.Topic, claim)
		}
		tokens, stat, err := s.session.Children(at)
		if err != nil {
			return located(at, err)
		}
		// Of two rivals only one can delete the old token or, if there is none, raise the version.
		requests := []any{&zk.CreateRequest{Path: s.tokenPath(claim), Data: []byte{}, Acl: s.session.acl}}
		for _, token := range tokens {
			requests = append(requests, &zk.DeleteRequest{Path: at + "/" + token, Version: -1})
		}
		if len(tokens) == 0 {
			requests = append(requests, &zk.SetDataRequest{Path: at, Data: marshal(owner{claim.Topic, o.StartedOver}), Version: stat.Version})
		}
		if ctx.Err() != nil {
			break // a claim that nobody waits for would fence the next
		}
		if _, err = s.session.Multi(requests...); !errors.Is(err, zk.ErrNoNode) && !errors.Is(err, zk.ErrBadVersion) {
			return located(at, err)
		}
	}
	return ctx.Err()
}
