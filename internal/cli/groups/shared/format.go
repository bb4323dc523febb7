package shared

import (
	"fmt"
	"net"
	"strconv"
	"strings"
	"time"

	"github.com/spout/spout/offsets"
)

// Number is n for a table, or "-" if it is unknown.
func Number[N int32 | int64](n N) string {
	if n == offsets.None {
		return "-"
	}
	return strconv.FormatInt(int64(n), 10)
}

// Nullable is n for JSON, where unknown is null.
func Nullable[N int32 | int64](n N) *N {
	if n == offsets.None {
		return nil
	}
	return &n
}

// Span spells a duration in its two largest units, such as "3m05s" or "2d04h".
func Span(d time.Duration) string {
	seconds := int64(max(d, 0) / time.Second)
	minutes, hours := seconds/60, seconds/3600
	switch {
	case hours >= 24:
		return fmt.Sprintf("%dd%02dh", hours/24, hours%24)
	case hours > 0:
		return fmt.Sprintf("%dh%02dm", hours, minutes%60)
	case minutes > 0:
		return fmt.Sprintf("%dm%02ds", minutes, seconds%60)
	}
	return fmt.Sprintf("%ds", seconds)
}

// Address is a broker's host:port.
func Address(b offsets.Broker) string {
	return net.JoinHostPort(b.Host, strconv.Itoa(int(b.Port)))
}

// Host is a member's host without the slash that Java puts before it.
func Host(m offsets.Member) string { return strings.TrimPrefix(m.Host, "/") }

// Selections spells sorted partitions as values of --topic, such as "orders:0,1".
func Selections(partitions []offsets.TopicPartition) []string {
	var topics [][]byte
	for i, tp := range partitions {
		if i == 0 || partitions[i-1].Topic != tp.Topic {
			topics = append(topics, []byte(tp.Label()))
		} else {
			topics[len(topics)-1] = fmt.Appendf(topics[len(topics)-1], ",%d", tp.Partition)
		}
	}
	selections := make([]string, len(topics))
	for i, topic := range topics {
		selections[i] = string(topic)
	}
	return selections
}

// ErrorText is err's message for JSON, and empty for nil.
func ErrorText(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}

// ClampNote says why a change's target was moved, and is empty if it was not.
func ClampNote(c offsets.Change) string {
	switch c.Clamp {
	case offsets.BeforeStart:
		return fmt.Sprintf("clamped: %d is before the start of the log", c.Asked)
	case offsets.PastEnd:
		return fmt.Sprintf("clamped: %d is past the end of the log", c.Asked)
	case offsets.AfterLastRecord:
		return "clamped to the end: no record at or after that time"
	case offsets.NotRemovable:
		return "moved to the start: a store cannot remove a checkpoint"
	}
	return ""
}
