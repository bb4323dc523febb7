package kafka

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// FailoverBalancer gives each topic to one member, and leaves it with that
// member for as long as it stays. It is cooperative, so standbys come and go
// without pausing it.
func FailoverBalancer() kgo.GroupBalancer { return failover{kgo.CooperativeStickyBalancer()} }

type failover struct{ kgo.GroupBalancer }

func (failover) ProtocolName() string { return "spout-failover" }

func (f failover) MemberBalancer(members []kmsg.JoinGroupResponseMember) (kgo.GroupMemberBalancer, map[string]struct{}, error) {
	b, err := kgo.NewConsumerBalancer(f, members)
	if err != nil {
		return nil, nil, err
	}
	return b, b.MemberTopics(), nil
}

// Balance implements kgo.ConsumerBalancerBalance.
func (failover) Balance(b *kgo.ConsumerBalancer, topics map[string]int32) kgo.IntoSyncAssignment {
	plan := b.NewPlan()
	for topic, partitions := range topics {
		var active *kmsg.JoinGroupResponseMember
		newest := int32(-2)
		b.EachMember(func(member *kmsg.JoinGroupResponseMember, meta *kmsg.ConsumerMemberMetadata) {
			generation := meta.Generation
			if len(meta.OwnedPartitions) == 0 {
				generation = -1
			}
			if slices.Contains(meta.Topics, topic) && generation > newest {
				active, newest = member, generation
			}
		})
		for partition := int32(0); partition < partitions && active != nil; partition++ {
			plan.AddPartition(active, topic, partition)
		}
	}
	plan.AdjustCooperative(b)
	return plan
}
