// Package zookeeper keeps checkpoints in ZooKeeper, where and as Apache Storm's
// KafkaSpout keeps its offsets, so that either resumes where the other stopped.
package zookeeper

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"path"
	"strconv"
	"strings"
	"sync"

	"github.com/go-zookeeper/zk"

	"github.com/spout/spout"
	"github.com/spout/spout/store/internal/rules"
)

const (
	partitionPrefix = "partition_"
	claimsName      = "~claims"
)

// Store is a [spout.Store] with a node for each partition.
type Store struct {
	address
	session *session
	leaders sync.Map // the broker to name in each node, by its path
}

var _ spout.Store = (*Store)(nil)

// Open connects to zk://[USER:PASSWORD@]HOST:PORT,.../ROOT[?PARAMETERS]. ROOT is
// Storm's zkRoot, and a group's name is its spout id. The parameters are:
//
//	layout=flat    ROOT/GROUP/partition_N, which has room for one topic (the default)
//	layout=topic   ROOT/GROUP/TOPIC/partition_N, as with kafka.topic.wildcard.match
//	topology=NAME  the topology that nodes name (default: the group)
//	broker=H:P     the broker that nodes name (default: the leader, if ZooKeeper knows it)
//
// ctx bounds only the opening. No error holds the password.
func Open(ctx context.Context, url string) (*Store, error) {
	a, err := parseAddress(url)
	if err != nil {
		return nil, wrap(err)
	}
	session, err := connect(ctx, a)
	if err != nil {
		return nil, wrap(err)
	}
	return &Store{address: a, session: session}, nil
}

// Close ends the session.
func (s *Store) Close() error {
	s.session.Close()
	return nil
}

// Load implements [spout.Store]. A node that another program wrote gives its plain offset.
func (s *Store) Load(ctx context.Context, group string) ([]spout.Checkpoint, error) {
	if err := rules.CheckGroup(group); err != nil {
		return nil, wrap(err)
	}
	checkpoints, err := call(ctx, s.session, func() ([]spout.Checkpoint, error) { return s.load(ctx, group) })
	return checkpoints, wrap(err)
}

func (s *Store) load(ctx context.Context, group string) (checkpoints []spout.Checkpoint, err error) {
	// The server that answers may be behind the ensemble's leader.
	if _, err := s.session.Sync("/"); err != nil {
		return nil, err
	}
	paths, err := s.nodesOf(group)
	if err != nil {
		return nil, err
	}
	var damage rules.Damage
	for _, at := range paths {
		data, found, err := s.session.get(at)
		if err = cmp.Or(err, ctx.Err()); err != nil {
			return nil, err
		} else if !found {
			continue
		}
		n, err := decodeNode(data)
		if err != nil {
			damage.Add(at, err)
			continue
		}
		place := spout.Claim{Group: group, Topic: n.Topic, Partition: *n.Partition}
		if s.nodePath(place, s.perTopic) != at {
			damage.Add(at, fmt.Errorf("it holds the offset of %s/%d", n.Topic, *n.Partition))
			continue
		}
		c, ours := n.checkpoint()
		if !ours {
			if n.Spout != nil {
				slog.Warn("a ZooKeeper node was changed since Spout wrote it: only its offset is used", "node", at, "offset", c.Offset)
			}
			o, err := s.ownerOf(place)
			if err != nil {
				return nil, err
			}
			c.StartedOver = o.StartedOver
		}
		checkpoints = append(checkpoints, c)
	}
	return checkpoints, damage.Err()
}

// nodesOf lists the paths of a group's checkpoints.
func (s *Store) nodesOf(group string) (paths []string, err error) {
	parents := []string{s.groupPath(group)}
	if s.perTopic {
		topics, err := s.session.children(parents[0])
		if err != nil {
			return nil, err
		}
		parents = nil
		for _, topic := range topics {
			if topic != claimsName {
				parents = append(parents, s.groupPath(group)+"/"+topic)
			}
		}
	}
	for _, parent := range parents {
		names, err := s.session.children(parent)
		if err != nil {
			return nil, err
		}
		for _, name := range names {
			if number, ok := strings.CutPrefix(name, partitionPrefix); ok && strings.Trim(number, "0123456789") == "" {
				paths = append(paths, parent+"/"+name)
			}
		}
	}
	return paths, nil
}

func (s *Store) ownerOf(claim spout.Claim) (owner, error) {
	var o owner
	data, _, err := s.session.get(s.ownerPath(claim))
	_ = json.Unmarshal(data, &o) // the node may be missing, and what it holds only guards against slips
	return o, err
}

// Save implements [spout.Store].
func (s *Store) Save(ctx context.Context, claim spout.Claim, checkpoint spout.Checkpoint) error {
	if err := rules.CheckWrite(claim, checkpoint); err != nil {
		return wrap(err)
	}
	_, err := call(ctx, s.session, func() (struct{}, error) { return struct{}{}, s.save(ctx, claim, checkpoint) })
	return wrap(err)
}

func (s *Store) save(ctx context.Context, claim spout.Claim, c spout.Checkpoint) error {
	at := s.nodePath(claim, s.perTopic)
	known, _ := s.leaders.Load(at)
	leader, _ := known.(broker)
	data := encodeNode(c, topology{ID: "spout", Name: cmp.Or(s.topology, claim.Group)}, cmp.Or(s.broker, leader, broker{Host: "unknown"}))

	// The node is changed in place, so that it is never missing.
	err := s.underClaim(claim, c, &zk.SetDataRequest{Path: at, Data: data, Version: -1})
	if !errors.Is(err, zk.ErrNoNode) {
		return err
	}
	if err := cmp.Or(s.session.ensure(path.Dir(at), []byte{}), ctx.Err()); err != nil {
		return err
	}
	err = s.underClaim(claim, c, &zk.CreateRequest{Path: at, Data: data, Acl: s.session.acl})
	if errors.Is(err, zk.ErrNodeExists) {
		return s.save(ctx, claim, c)
	}
	return err
}

// underClaim carries out a request of package zk in one step with the check of the claim.
func (s *Store) underClaim(claim spout.Claim, c spout.Checkpoint, request any) error {
	results, err := s.session.Multi(
		&zk.CheckVersionRequest{Path: s.tokenPath(claim), Version: -1},
		&zk.SetDataRequest{Path: s.ownerPath(claim), Data: marshal(owner{c.Topic, c.StartedOver}), Version: -1},
		request)
	if len(results) > 0 && errors.Is(results[0].Error, zk.ErrNoNode) {
		return rules.Fenced(claim)
	}
	return located(s.nodePath(claim, s.perTopic), err)
}

// Reset is Save: the checkpoint is all that this store knows.
func (s *Store) Reset(ctx context.Context, claim spout.Claim, checkpoint spout.Checkpoint) error {
	return s.Save(ctx, claim, checkpoint)
}

func (s *Store) groupPath(group string) string { return s.root + "/" + nodeName(group) }

func (s *Store) nodePath(claim spout.Claim, perTopic bool) string {
	return s.groupPath(claim.Group) + partitionPath(claim, perTopic)
}

func (s *Store) ownerPath(claim spout.Claim) string {
	return s.groupPath(claim.Group) + "/" + claimsName + partitionPath(claim, s.perTopic)
}

func (s *Store) tokenPath(claim spout.Claim) string {
	return s.ownerPath(claim) + "/" + strconv.FormatInt(claim.Token, 10)
}

func partitionPath(claim spout.Claim, perTopic bool) string {
	partition := fmt.Sprintf("/%s%d", partitionPrefix, claim.Partition)
	if perTopic {
		return "/" + nodeName(claim.Topic) + partition
	}
	return partition
}

func wrap(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("zookeeper store: %w", err)
}
