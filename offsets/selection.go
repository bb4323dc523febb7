package offsets

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spout/spout/internal/letter"
)

// Selection is some partitions of a topic, or all of them if Partitions is empty.
type Selection struct {
	Topic      string
	Partitions []int32
}

// ParseSelection reads "orders" or "orders:0,1".
func ParseSelection(text string) (Selection, error) {
	topic, list, hasList := strings.Cut(text, ":")
	s := Selection{Topic: strings.TrimSpace(topic)}
	if err := letter.CheckTopic(s.Topic); err != nil {
		return Selection{}, err
	}
	if !hasList {
		return s, nil
	}
	for field := range strings.SplitSeq(list, ",") {
		partition, err := strconv.ParseInt(strings.TrimSpace(field), 10, 32)
		if err != nil || partition < 0 {
			return Selection{}, fmt.Errorf("%.40q is not a partition number: write %s:0,1,2", field, s.Topic)
		}
		s.Partitions = append(s.Partitions, int32(partition))
	}
	return s, nil
}

// Contains reports whether the partition is selected.
func (s Selection) Contains(tp TopicPartition) bool {
	return s.Topic == tp.Topic && (len(s.Partitions) == 0 || slices.Contains(s.Partitions, tp.Partition))
}

// selects reports whether tp is in scope. An empty scope has every partition.
func selects(scope []Selection, tp TopicPartition) bool {
	return len(scope) == 0 || slices.ContainsFunc(scope, func(s Selection) bool { return s.Contains(tp) })
}

// expand lists the partitions in scope, sorted, and fails if one does not exist.
func (l layout) expand(scope []Selection) ([]TopicPartition, error) {
	var all []TopicPartition
	for _, s := range scope {
		if err := l.checkTopic(s.Topic); err != nil {
			return nil, err
		}
		if len(s.Partitions) == 0 {
			s.Partitions = l.partitions(s.Topic)
		}
		all = appendPartitions(all, s.Topic, s.Partitions)
	}
	for _, tp := range all {
		if err := l.checkPartition(tp); err != nil {
			return nil, err
		}
	}
	slices.SortFunc(all, TopicPartition.compare)
	return slices.Compact(all), nil
}
