package offsets

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	stateEmpty  = "Empty"
	stateDead   = "Dead"
	stateStable = "Stable"

	typeClassic  = "classic"
	typeConsumer = "consumer"

	protocolConsumer = "consumer"
)

// Listing is a group as the cluster lists it.
type Listing struct {
	Name string `json:"group"`
	// State is Kafka's word: Empty, Stable, PreparingRebalance and so on.
	State string `json:"state"`
	// Type is the group protocol: "classic", "consumer" (KIP-848), "share" or "streams".
	Type string `json:"type"`
	// ProtocolType is what the members are, such as "consumer" or "connect".
	// It is empty for a group that has only ever had commits.
	ProtocolType string `json:"protocol_type"`
}

// Member is one client in a group.
type Member struct {
	ID         string `json:"id"`
	InstanceID string `json:"instance_id,omitempty"`
	ClientID   string `json:"client_id"`
	Host       string `json:"host"`
	// Topics are those it subscribes to by name.
	Topics     []string         `json:"topics,omitempty"`
	Assignment []TopicPartition `json:"assignment,omitempty"`
	// Epoch and Target, the assignment it is moving to, exist in KIP-848 groups only.
	Epoch  int32            `json:"epoch,omitempty"`
	Target []TopicPartition `json:"target,omitempty"`
	// Classic marks a member of a KIP-848 group that still speaks the classic protocol.
	Classic bool `json:"classic,omitempty"`
}

// List returns the groups that the client may see, sorted by name. If some
// brokers fail, it returns the groups of the others as well as an error.
func (a *Admin) List(ctx context.Context) ([]Listing, error) {
	listed, err := kadm.NewClient(a.client).ListGroups(ctx)
	groups := make([]Listing, 0, len(listed))
	for _, g := range listed.Sorted() {
		groups = append(groups, Listing{
			Name: g.Group, State: g.State, ProtocolType: g.ProtocolType,
			Type: cmp.Or(strings.ToLower(g.GroupType), typeClassic),
		})
	}
	if shards, ok := errors.AsType[*kadm.ShardErrors](err); ok {
		err = shards.Errs[0].Err
	}
	if err != nil {
		return groups, fmt.Errorf("list groups: %w", err)
	}
	return groups, nil
}

// loadMembers describes groups without their offsets. One that does not exist is Dead.
func (a *Admin) loadMembers(ctx context.Context, names []string) map[string]*Group {
	groups := make(map[string]*Group, len(names))
	for _, name := range names {
		groups[name] = &Group{Listing: Listing{Name: name, State: stateDead}}
	}
	// Each kind of group answers "not found" to the request of another kind.
	missing := func() []string {
		return slices.DeleteFunc(slices.Clone(names), func(name string) bool {
			return groups[name].Err != nil || groups[name].State != stateDead
		})
	}
	a.describeConsumer(ctx, names, groups)
	if rest := missing(); len(rest) > 0 {
		a.describeClassic(ctx, rest, groups)
	}
	if rest := missing(); len(rest) > 0 {
		a.describeFromListing(ctx, rest, groups)
	}
	for _, g := range groups {
		if g.Err != nil {
			g.Err = fmt.Errorf("describe group %q: %w", g.Name, g.Err)
		}
		slices.SortFunc(g.Members, func(x, y Member) int { return cmp.Compare(x.ID, y.ID) })
	}
	return groups
}

func (a *Admin) describeClassic(ctx context.Context, names []string, groups map[string]*Group) {
	for _, name := range names {
		groups[name].Err = errNoAnswer
	}
	request := kmsg.NewPtrDescribeGroupsRequest()
	request.Groups = names
	for _, shard := range a.client.RequestSharded(ctx, request) {
		response, ok := shard.Resp.(*kmsg.DescribeGroupsResponse)
		if shard.Err != nil || !ok {
			if failed, ok := shard.Req.(*kmsg.DescribeGroupsRequest); ok {
				for _, name := range failed.Groups {
					groups[name].Err = cmp.Or(shard.Err, errNoAnswer)
				}
			}
			continue
		}
		for _, described := range response.Groups {
			g := groups[described.Group]
			if g == nil {
				continue
			}
			g.Coordinator = brokerOf(shard.Meta)
			g.Err = errorUnlessNotFound(described.ErrorCode)
			if described.ErrorCode != 0 || described.State == stateDead {
				continue
			}
			g.State, g.Type, g.ProtocolType, g.Assignor = described.State, typeClassic, described.ProtocolType, described.Protocol
			for _, m := range described.Members {
				member := Member{ID: m.MemberID, InstanceID: orEmpty(m.InstanceID), ClientID: m.ClientID, Host: m.ClientHost}
				g.Members = append(g.Members, withClassicAssignment(member, g.ProtocolType, m.ProtocolMetadata, m.MemberAssignment))
			}
		}
	}
}

// withClassicAssignment decodes what it can: both fields are empty during a
// rebalance, and other protocols than "consumer" have formats of their own.
func withClassicAssignment(m Member, protocolType string, subscription, assignment []byte) Member {
	if protocolType != protocolConsumer {
		return m
	}
	var subscribed kmsg.ConsumerMemberMetadata
	if subscribed.ReadFrom(subscription) == nil {
		m.Topics = subscribed.Topics
	}
	var assigned kmsg.ConsumerMemberAssignment
	if assigned.ReadFrom(assignment) == nil {
		for _, t := range assigned.Topics {
			m.Assignment = appendPartitions(m.Assignment, t.Topic, t.Partitions)
		}
		slices.SortFunc(m.Assignment, TopicPartition.compare)
	}
	return m
}

func (a *Admin) describeConsumer(ctx context.Context, names []string, groups map[string]*Group) {
	// Kafka names the topics of an assignment. The embedded broker gives only their ids.
	topicNames := sync.OnceValue(func() map[[16]byte]string { return a.loadTopicNames(ctx) })
	request := kmsg.NewPtrConsumerGroupDescribeRequest()
	request.Groups = names
	for _, shard := range a.client.RequestSharded(ctx, request) {
		response, ok := shard.Resp.(*kmsg.ConsumerGroupDescribeResponse)
		if shard.Err != nil || !ok {
			// Brokers before 4.0 lack the request. Any other failure meets the classic one too.
			continue
		}
		for _, described := range response.Groups {
			g := groups[described.Group]
			if g == nil || described.ErrorCode == kerr.UnsupportedVersion.Code {
				continue
			}
			g.Err = errorUnlessNotFound(described.ErrorCode)
			if described.ErrorCode != 0 || described.State == stateDead {
				continue
			}
			g.State, g.Type, g.ProtocolType, g.Assignor = described.State, typeConsumer, protocolConsumer, described.AssignorName
			g.Coordinator, g.Epoch, g.TargetEpoch = brokerOf(shard.Meta), described.Epoch, described.AssignmentEpoch
			for _, m := range described.Members {
				g.Members = append(g.Members, Member{
					ID: m.MemberID, InstanceID: orEmpty(m.InstanceID), ClientID: m.ClientID, Host: m.ClientHost,
					Topics: m.SubscribedTopics, Epoch: m.MemberEpoch, Classic: response.Version >= 1 && m.MemberType == 0,
					Assignment: flattenAssignment(m.Assignment, topicNames), Target: flattenAssignment(m.TargetAssignment, topicNames),
				})
			}
		}
	}
}

// describeFromListing finds the state of share and streams groups, whose members we do not decode.
func (a *Admin) describeFromListing(ctx context.Context, names []string, groups map[string]*Group) {
	// A broker that is down is not the coordinator of these groups, which has just answered.
	listed, _ := a.List(ctx)
	for _, name := range names {
		i, found := slices.BinarySearchFunc(listed, name, func(l Listing, name string) int { return cmp.Compare(l.Name, name) })
		if found {
			groups[name].Listing = listed[i]
		}
	}
}

func errorUnlessNotFound(code int16) error {
	if code == kerr.GroupIDNotFound.Code {
		return nil
	}
	return kerr.ErrorForCode(code)
}

func flattenAssignment(assignment kmsg.Assignment, topicNames func() map[[16]byte]string) []TopicPartition {
	var flat []TopicPartition
	for _, t := range assignment.TopicPartitions {
		if t.Topic == "" {
			t.Topic = topicNames()[t.TopicID]
		}
		if t.Topic != "" {
			flat = appendPartitions(flat, t.Topic, t.Partitions)
		}
	}
	slices.SortFunc(flat, TopicPartition.compare)
	return flat
}

func appendPartitions(to []TopicPartition, topic string, partitions []int32) []TopicPartition {
	for _, p := range partitions {
		to = append(to, TopicPartition{topic, p})
	}
	return to
}

func brokerOf(meta kgo.BrokerMetadata) Broker {
	return Broker{ID: meta.NodeID, Host: meta.Host, Port: meta.Port}
}
