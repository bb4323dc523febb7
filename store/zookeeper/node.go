package zookeeper

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"

	"github.com/spout/spout"
)

const extrasVersion = 1

// node is the JSON of Storm's KafkaSpout. Storm ignores the member "spout", and drops it when it writes.
type node struct {
	Topology  topology `json:"topology"`
	Offset    *int64   `json:"offset"`
	Partition *int32   `json:"partition"`
	Broker    broker   `json:"broker"`
	Topic     string   `json:"topic"`
	// Spout stays raw, so that the offset can be read whatever it holds.
	Spout json.RawMessage `json:"spout,omitempty"`
}

type topology struct {
	ID   string `json:"id"`
	Name string `json:"name"`
}

type broker struct {
	Host string `json:"host"`
	Port int    `json:"port"`
}

type extras struct {
	Version     int    `json:"version"`
	LeaderEpoch int32  `json:"leader_epoch"`
	TopicID     string `json:"topic_id"`
	StartedOver string `json:"started_over"`
	Metadata    string `json:"metadata"`
	// Checksum covers Storm's members too, for a writer that changes those and keeps ours.
	Checksum string `json:"crc32c"`
}

func checksum(c spout.Checkpoint, writer topology) string {
	sum := crc32.New(crc32.MakeTable(crc32.Castagnoli))
	fmt.Fprintf(sum, "%d,%d,%d,", c.Partition, c.Offset, c.LeaderEpoch)
	for _, text := range []string{writer.ID, c.Topic, c.TopicID, c.StartedOver, c.Metadata} {
		fmt.Fprintf(sum, "%d:%s,", len(text), text)
	}
	return fmt.Sprintf("%08x", sum.Sum32())
}

func encodeNode(c spout.Checkpoint, writer topology, leader broker) []byte {
	return marshal(node{
		Topology: writer, Offset: &c.Offset, Partition: &c.Partition, Broker: leader, Topic: c.Topic,
		Spout: marshal(extras{extrasVersion, c.LeaderEpoch, c.TopicID, c.StartedOver, c.Metadata, checksum(c, writer)}),
	})
}

// marshal leaves < > & alone: escaped, they could take a node past ZooKeeper's limit.
func marshal[T node | extras | owner](value T) []byte {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value) // strings and integers always encode
	return bytes.TrimSpace(out.Bytes())
}

func decodeNode(data []byte) (node, error) {
	var n node
	if err := json.Unmarshal(bytes.TrimPrefix(data, []byte("\ufeff")), &n); err != nil {
		return node{}, fmt.Errorf("it is not the JSON that Storm writes: %w", err)
	}
	if n.Offset == nil || n.Partition == nil || n.Topic == "" {
		return node{}, errors.New("it lacks one of offset, partition and topic")
	}
	if *n.Offset < 0 || *n.Partition < 0 {
		return node{}, errors.New("its offset or partition is negative")
	}
	return n, nil
}

// checkpoint is the plain offset unless the node is just as Spout wrote it.
func (n node) checkpoint() (c spout.Checkpoint, ours bool) {
	plain := spout.Checkpoint{Topic: n.Topic, Partition: *n.Partition, Offset: *n.Offset, LeaderEpoch: -1}
	var e extras
	if json.Unmarshal(n.Spout, &e) != nil || e.Version != extrasVersion {
		return plain, false
	}
	c = plain
	c.LeaderEpoch, c.TopicID, c.StartedOver, c.Metadata = e.LeaderEpoch, e.TopicID, e.StartedOver, e.Metadata
	if e.Checksum != checksum(c, n.Topology) {
		return plain, false
	}
	return c, true
}

// owner is the data of the node whose only child is named for the latest token.
type owner struct {
	Topic string `json:"topic"`
	// StartedOver is kept here too, or Storm's next write would make Spout start over again.
	StartedOver string `json:"started_over,omitempty"`
}
