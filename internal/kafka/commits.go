package kafka

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Commit is what a group has stored for a partition. Offset is -1 if that is nothing.
type Commit struct {
	Offset      int64
	LeaderEpoch int32
	Metadata    string
	// Unstable says that a transaction is about to change it, so the rest is unknown.
	Unstable bool
}

// Commits reads a group's commits for every partition of some topics, or fails
// as a whole: an answer that is missing must not be taken for "no commit yet".
func (c *Cluster) Commits(ctx context.Context, group string, topics map[string]Topic, stable bool) (map[Partition]Commit, error) {
	g := kmsg.NewOffsetFetchRequestGroup()
	g.Group = group
	asked := 0
	for name, topic := range topics {
		t := kmsg.OffsetFetchRequestGroupTopic{Topic: name, TopicID: topic.ID}
		for id := range topic.Leaders {
			t.Partitions = append(t.Partitions, int32(id))
		}
		g.Topics = append(g.Topics, t)
		asked += len(t.Partitions)
	}
	commits := make(map[Partition]Commit, asked)
	if asked == 0 {
		return commits, nil
	}
	req := kmsg.NewPtrOffsetFetchRequest()
	req.RequireStable, req.Groups = stable, []kmsg.OffsetFetchRequestGroup{g}
	resp, err := req.RequestWith(ctx, c.client)
	if err != nil {
		return nil, err
	}
	for _, g := range resp.Groups {
		if g.ErrorCode == kerr.GroupIDNotFound.Code {
			for name, topic := range topics {
				for id := range int32(len(topic.Leaders)) {
					commits[Partition{name, id}] = Commit{Offset: -1, LeaderEpoch: -1}
				}
			}
		} else if err := kerr.ErrorForCode(g.ErrorCode); err != nil {
			return nil, err
		}
		for _, t := range g.Topics {
			name := nameOf(t.Topic, t.TopicID, topics)
			for _, p := range t.Partitions {
				partition := Partition{name, p.Partition}
				if p.ErrorCode == kerr.UnstableOffsetCommit.Code {
					commits[partition] = Commit{Offset: -1, LeaderEpoch: -1, Unstable: true}
					continue
				}
				if err := codeError(partition, p.ErrorCode); err != nil {
					return nil, err
				}
				commit := Commit{Offset: max(-1, p.Offset), LeaderEpoch: p.LeaderEpoch}
				if p.Metadata != nil {
					commit.Metadata = *p.Metadata
				}
				commits[partition] = commit
			}
		}
	}
	if len(commits) != asked {
		return nil, errLeftOut
	}
	return commits, nil
}

var errLeftOut = errors.New("the coordinator left a partition out of its answer")

// nameOf finds the name of a topic in a response, which may carry only its id.
func nameOf(name string, id [16]byte, topics map[string]Topic) string {
	for candidate, topic := range topics {
		if name == "" && topic.ID == id {
			return candidate
		}
	}
	return name
}

// ErrNotMember is the result of a commit while this member is not in its group.
var ErrNotMember = errors.New("not a member of the group at the moment")

// Commit stores commits in the name of a membership, and returns the error of
// each that failed. Only the ids of topics are used.
//
// Kafka does not check that a member owns what it commits, only that the
// membership is current. So take the Membership first and the commits after it:
// a partition that has moved since then has ended that membership too.
func (c *Cluster) Commit(ctx context.Context, as Membership, topics map[string]Topic, commits map[Partition]Commit) map[Partition]error {
	failed := make(map[Partition]error, len(commits))
	failAll := func(err error) map[Partition]error {
		for partition := range commits {
			failed[partition] = err
		}
		return failed
	}
	// Kafka would take such a commit for an administrator's.
	if !as.Joined() {
		return failAll(ErrNotMember)
	}
	req := kmsg.NewPtrOffsetCommitRequest()
	req.Group, req.MemberID, req.Generation, req.InstanceID = as.group, as.member, as.generation, as.instance
	partitions := map[string][]kmsg.OffsetCommitRequestTopicPartition{}
	for partition, commit := range commits {
		p := kmsg.NewOffsetCommitRequestTopicPartition()
		p.Partition, p.Offset, p.LeaderEpoch, p.Metadata = partition.ID, commit.Offset, commit.LeaderEpoch, &commit.Metadata
		partitions[partition.Topic] = append(partitions[partition.Topic], p)
	}
	for name, p := range partitions {
		req.Topics = append(req.Topics, kmsg.OffsetCommitRequestTopic{Topic: name, TopicID: topics[name].ID, Partitions: p})
	}
	resp, err := req.RequestWith(ctx, c.client)
	if err != nil {
		return failAll(err)
	}
	failAll(errLeftOut)
	for _, t := range resp.Topics {
		name := nameOf(t.Topic, t.TopicID, topics)
		for _, p := range t.Partitions {
			partition := Partition{name, p.Partition}
			if failed[partition] = kerr.ErrorForCode(p.ErrorCode); p.ErrorCode == 0 {
				delete(failed, partition)
			}
		}
	}
	return failed
}

// TooLarge reports whether a commit was refused for the size of its metadata.
func TooLarge(err error) bool { return errors.Is(err, kerr.OffsetMetadataTooLarge) }

// Rebalancing reports whether a commit failed only because the group is changing.
func Rebalancing(err error) bool {
	return isAny(err, ErrNotMember, kerr.RebalanceInProgress, kerr.IllegalGeneration, kerr.StaleMemberEpoch)
}

// Evicted reports whether a commit failed because the group has given up on this member.
func Evicted(err error) bool {
	return isAny(err, kerr.UnknownMemberID, kerr.FencedInstanceID, kerr.FencedMemberEpoch)
}

// TopicGone reports whether a request named a topic that no longer exists.
func TopicGone(err error) bool { return isAny(err, kerr.UnknownTopicID, kerr.UnknownTopicOrPartition) }

func isAny(err error, targets ...error) bool {
	for _, target := range targets {
		if errors.Is(err, target) {
			return true
		}
	}
	return false
}
