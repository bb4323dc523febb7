package offsets

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestPartitionOfGroupMatchesJava(t *testing.T) {
	for group, want := range map[string]int32{
		"": 0, "group_1": 49, "my-group": 12, "console-consumer-12345": 6, "orders-service": 17,
		"grüppe": 12, "g😀": 32, "polygenelubricants": 0,
	} {
		if got := partitionOfGroup(group, 50); got != want {
			t.Errorf("%q: %d, want %d", group, got, want)
		}
	}
}

type sampleRecord struct {
	key, value    []byte
	kind, deleted EventKind
}

func sampleRecords() []sampleRecord {
	samples := []sampleRecord{
		{[]byte("\x00\x03\x00\x01g"), []byte("\x00\x00\x00\x00\x00\x07"), EventGeneration, EventGroupDeleted},
		{[]byte("\x00\x05\x00\x01g\x00\x01m"), []byte("\x00\x00\x00\x00\x02c\x03/h\x02\x02t"), EventMember, EventMemberLeft},
	}
	for version := range int16(5) {
		commitKey := kmsg.OffsetCommitKey{Version: 1, Group: "g", Topic: "t"}
		commit := kmsg.OffsetCommitValue{Version: version, Offset: 9}
		groupKey := kmsg.GroupMetadataKey{Version: 2, Group: "g"}
		group := kmsg.GroupMetadataValue{Version: version, ProtocolType: "consumer", Members: []kmsg.GroupMetadataValueMember{{MemberID: "m"}}}
		samples = append(samples,
			sampleRecord{commitKey.AppendTo(nil), commit.AppendTo(nil), EventCommit, EventCommitDeleted},
			sampleRecord{groupKey.AppendTo(nil), group.AppendTo(nil), EventGeneration, EventGroupDeleted})
	}
	return samples
}

func TestEveryVersionDecodesAndNoCutRecordDoes(t *testing.T) {
	for _, s := range sampleRecords() {
		want := func(kind EventKind, key, value []byte) {
			t.Helper()
			if e, _ := decodeEvent(&kgo.Record{Key: key, Value: value}); e.Kind != kind || kind != EventUnreadable && e.Group != "g" {
				t.Errorf("%q, %q: %s of %q (%v), want %s", key, value, e.Kind, e.Group, e.Err, kind)
			}
		}
		want(s.kind, s.key, s.value)
		want(s.deleted, s.key, nil)
		want(EventUnreadable, s.key, append([]byte{0, 9}, s.value[2:]...))
		for n := range s.key {
			want(EventUnreadable, s.key[:n], s.value)
		}
		for n := range s.value {
			want(EventUnreadable, s.key, s.value[:n])
		}
	}
	if _, known := decodeEvent(&kgo.Record{Key: []byte("\x00\x63\x00\x01g")}); known {
		t.Error("a record of an unknown type became an event")
	}
}

func FuzzDecodeEvent(f *testing.F) {
	for _, s := range sampleRecords() {
		f.Add(s.key, s.value)
	}
	f.Fuzz(func(t *testing.T, key, value []byte) {
		e, known := decodeEvent(&kgo.Record{Key: key, Value: value})
		if known && (e.Kind == EventUnreadable) != (e.Err != nil) || len(e.Members) > len(key)+len(value) {
			t.Fatalf("%s with %d members and the error %v", e.Kind, len(e.Members), e.Err)
		}
	})
}
