package file

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"strings"

	"github.com/spout/spout"
)

const (
	formatVersion = 1
	// maxFileBytes allows for metadata in which JSON escapes every byte.
	maxFileBytes = 8 * spout.MaxStoredMetadata
)

// document is a checkpoint file.
type document struct {
	Version     int    `json:"version"`
	Group       string `json:"group"`
	Topic       string `json:"topic"`
	Partition   int32  `json:"partition"`
	Offset      int64  `json:"offset"`
	LeaderEpoch int32  `json:"leader_epoch"`
	TopicID     string `json:"topic_id"`
	StartedOver string `json:"started_over"`
	Metadata    string `json:"metadata"`
	Checksum    string `json:"crc32c"`
}

// checksum covers the values and not their spelling, so an editor's or Git's line ends do no harm.
func (d document) checksum() string {
	sum := crc32.New(crc32.MakeTable(crc32.Castagnoli))
	fmt.Fprintf(sum, "%d,%d,%d,%d,", d.Version, d.Partition, d.Offset, d.LeaderEpoch)
	for _, text := range []string{d.Group, d.Topic, d.TopicID, d.StartedOver, d.Metadata} {
		fmt.Fprintf(sum, "%d:%s,", len(text), text)
	}
	return fmt.Sprintf("%08x", sum.Sum32())
}

func encode(group string, c spout.Checkpoint) []byte {
	d := document{
		Version: formatVersion, Group: group, Topic: c.Topic, Partition: c.Partition, Offset: c.Offset,
		LeaderEpoch: c.LeaderEpoch, TopicID: c.TopicID, StartedOver: c.StartedOver, Metadata: c.Metadata,
	}
	d.Checksum = d.checksum()
	data, _ := json.MarshalIndent(d, "", "  ") // strings and integers always encode
	return append(data, '\n')
}

func decode(data []byte) (group string, c spout.Checkpoint, err error) {
	if len(data) > maxFileBytes {
		return "", c, fmt.Errorf("it is over %d bytes long", maxFileBytes)
	}
	if bytes.HasPrefix(data, []byte("\xff\xfe")) || bytes.HasPrefix(data, []byte("\xfe\xff")) {
		return "", c, errors.New("it is UTF-16: save it as UTF-8")
	}
	var d document
	err = json.Unmarshal(bytes.TrimPrefix(data, []byte("\ufeff")), &d)
	switch {
	case d.Version > formatVersion:
		return "", c, fmt.Errorf("it has format %d: upgrade Spout", d.Version)
	case err != nil:
		return "", c, fmt.Errorf("it is not a checkpoint in JSON: %w", err)
	case d.Version != formatVersion || d.Checksum != d.checksum():
		return "", c, errors.New("its checksum does not match: restore it from a backup, or reset the offset")
	}
	return d.Group, spout.Checkpoint{
		Topic: d.Topic, Partition: d.Partition, Offset: d.Offset,
		LeaderEpoch: d.LeaderEpoch, TopicID: d.TopicID, StartedOver: d.StartedOver, Metadata: d.Metadata,
	}, nil
}

// folderName is readable, and safe on any file system. The hash keeps apart
// names that differ only in case, in punctuation or past the cut.
func folderName(name string) string {
	readable := strings.Map(func(r rune) rune {
		if 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' || r == '-' {
			return r
		}
		return '_'
	}, name)
	hash := sha256.Sum256([]byte(name))
	return fmt.Sprintf("%.48s-%x", readable, hash[:8])
}

func partitionFolder(topic string, partition int32) string {
	return fmt.Sprintf("%s-%d", folderName(topic), partition)
}
