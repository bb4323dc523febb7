package embedded

import (
	"unicode/utf16"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// maxRefusals bounds the faults left behind by commits that failed for another
// reason before their partitions were looked at.
const maxRefusals = 256

// metadataLimit refuses commits whose metadata is too long, as Kafka does and
// kfake does not. It turns each such partition into a fault for that one
// request, so the request's other partitions are still committed.
type metadataLimit struct {
	cluster  *kfake.Cluster
	limit    int
	refusals []*kfake.FaultHandle // control functions run one at a time
}

func limitMetadata(cluster *kfake.Cluster, limit int) {
	m := &metadataLimit{cluster: cluster, limit: limit}
	cluster.ControlKey(kmsg.OffsetCommit.Int16(), m.inspect)
	cluster.ControlKey(kmsg.TxnOffsetCommit.Int16(), m.inspect)
}

func (m *metadataLimit) inspect(req kmsg.Request) (kmsg.Response, error, bool) { //nolint:revive // kfake's signature
	var faults []kfake.Fault
	check := func(topic string, id [16]byte, partition int32, metadata *string) {
		if metadata == nil || !m.tooLong(*metadata) {
			return
		}
		if topic == "" {
			info := m.cluster.TopicIDInfo(id)
			if info == nil {
				return
			}
			topic = info.Topic
		}
		faults = append(faults, kfake.Fault{
			Topic:      topic,
			Partitions: []int32{partition},
			Err:        kerr.OffsetMetadataTooLarge,
			When:       func(r kmsg.Request) bool { return r == req },
		})
	}
	switch req := req.(type) {
	case *kmsg.OffsetCommitRequest:
		for _, t := range req.Topics {
			for _, p := range t.Partitions {
				check(t.Topic, t.TopicID, p.Partition, p.Metadata)
			}
		}
	case *kmsg.TxnOffsetCommitRequest:
		for _, t := range req.Topics {
			for _, p := range t.Partitions {
				check(t.Topic, t.TopicID, p.Partition, p.Metadata)
			}
		}
	}
	if len(faults) > 0 {
		m.refusals = append(m.refusals, m.cluster.Fault(faults...))
	}
	if len(m.refusals) > maxRefusals {
		m.refusals[0].Remove()
		m.refusals = m.refusals[1:]
	}
	return nil, nil, false
}

// tooLong counts UTF-16 units, since Kafka measures a Java string.
func (m *metadataLimit) tooLong(metadata string) bool {
	return len(metadata) > m.limit && len(utf16.Encode([]rune(metadata))) > m.limit
}
