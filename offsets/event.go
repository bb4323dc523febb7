package offsets

import (
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// EventKind says what a record of __consumer_offsets means.
type EventKind string

// The kinds of event. More may be added.
const (
	// EventCommit is a committed offset.
	EventCommit EventKind = "commit"
	// EventCommitDeleted is an offset that was deleted or has expired.
	EventCommitDeleted EventKind = "commit-deleted"
	// EventGeneration is a classic group's members after a rebalance, or a KIP-848 group's new epoch.
	EventGeneration EventKind = "generation"
	// EventMember is a member of a KIP-848 group that joined or changed its subscription.
	EventMember EventKind = "member"
	// EventMemberLeft is a member of a KIP-848 group that left or was expelled.
	EventMemberLeft EventKind = "member-left"
	// EventGroupDeleted is a group that was deleted, expired or changed its protocol.
	EventGroupDeleted EventKind = "group-deleted"
	// EventUnreadable is a record that could not be decoded.
	EventUnreadable EventKind = "unreadable"
)

// Event is one decoded record of __consumer_offsets.
type Event struct {
	Kind EventKind
	Time time.Time
	// LogPartition and LogOffset are the record's own place.
	LogPartition int32
	LogOffset    int64

	// Commit has the group in every kind but EventUnreadable, and the rest in the two commit kinds.
	Commit
	// Previous is the partition's commit before this one, or None if none was seen.
	Previous int64

	// Type is "classic" or "consumer" in the kinds that concern members.
	Type string
	// Generation, Assignor and Leader belong to EventGeneration; a KIP-848 group has the first only.
	Generation       int32
	Assignor, Leader string
	// Members are all the members in a classic EventGeneration, and the one concerned in the member kinds.
	Members []Member
	// Err says why an EventUnreadable could not be decoded.
	Err error
}

// Rewind reports whether the event moved a commit backwards.
func (e Event) Rewind() bool {
	return e.Kind == EventCommit && e.Offset < e.Previous
}

// The first two bytes of a key give the type of the record.
const (
	keyCommitV0 = iota
	keyCommit
	keyClassicGroup
	keyGroupEpoch
	_
	keyGroupMember
)

const (
	newestCommitVersion       = 4
	newestClassicGroupVersion = 4
)

var errCutShort = errors.New("it is cut short")

// decodeEvent returns false for a record that tells a user nothing, such as a
// target assignment or a type that is newer than we are.
func decodeEvent(r *kgo.Record) (Event, bool) {
	e := Event{Time: r.Timestamp, LogPartition: r.Partition, LogOffset: r.Offset, Previous: None}
	e.Offset, e.LeaderEpoch = None, None
	err := errCutShort
	if len(r.Key) >= 2 {
		switch binary.BigEndian.Uint16(r.Key) {
		case keyCommitV0, keyCommit:
			err = e.readCommit(r.Key, r.Value)
		case keyClassicGroup:
			err = e.readClassicGroup(r.Key, r.Value)
		case keyGroupEpoch:
			err = e.readGroupEpoch(r.Key, r.Value)
		case keyGroupMember:
			err = e.readGroupMember(r.Key, r.Value)
		default:
			return Event{}, false
		}
	}
	if err != nil {
		e.Kind, e.Err = EventUnreadable, err
	}
	return e, true
}

func checkVersion(value []byte, newest uint16) error {
	if len(value) < 2 {
		return errCutShort
	}
	if version := binary.BigEndian.Uint16(value); version > newest {
		return fmt.Errorf("its format, version %d, is newer than this program", version)
	}
	return nil
}

func (e *Event) readCommit(key, value []byte) error {
	var k kmsg.OffsetCommitKey
	if k.ReadFrom(key) != nil {
		return errCutShort
	}
	e.Kind, e.Group, e.TopicPartition = EventCommitDeleted, k.Group, TopicPartition{k.Topic, k.Partition}
	if value == nil {
		return nil
	}
	if err := checkVersion(value, newestCommitVersion); err != nil {
		return err
	}
	var v kmsg.OffsetCommitValue
	if v.ReadFrom(value) != nil {
		return errCutShort
	}
	e.Kind, e.Offset, e.Metadata, e.topicID = EventCommit, v.Offset, v.Metadata, v.TopicID
	e.Time = time.UnixMilli(v.CommitTimestamp)
	if v.Version >= 3 {
		e.LeaderEpoch = v.LeaderEpoch
	}
	return nil
}

func (e *Event) readClassicGroup(key, value []byte) error {
	var k kmsg.GroupMetadataKey
	if k.ReadFrom(key) != nil {
		return errCutShort
	}
	e.Kind, e.Group, e.Type = EventGroupDeleted, k.Group, typeClassic
	if value == nil {
		return nil
	}
	if err := checkVersion(value, newestClassicGroupVersion); err != nil {
		return err
	}
	var v kmsg.GroupMetadataValue
	if v.ReadFrom(value) != nil {
		return errCutShort
	}
	e.Kind, e.Generation, e.Assignor, e.Leader = EventGeneration, v.Generation, orEmpty(v.Protocol), orEmpty(v.Leader)
	for _, m := range v.Members {
		member := Member{ID: m.MemberID, InstanceID: orEmpty(m.InstanceID), ClientID: m.ClientID, Host: m.ClientHost}
		e.Members = append(e.Members, withClassicAssignment(member, v.ProtocolType, m.Subscription, m.Assignment))
	}
	return nil
}

// kmsg has no types for the KIP-848 records, so the next two read the leading fields themselves.

func (e *Event) readGroupEpoch(key, value []byte) error {
	k := kbin.Reader{Src: key[2:]}
	e.Kind, e.Group, e.Type = EventGroupDeleted, k.String(), typeConsumer
	if !k.Ok() {
		return errCutShort
	}
	if value == nil {
		return nil
	}
	if err := checkVersion(value, 0); err != nil {
		return err
	}
	v := kbin.Reader{Src: value[2:]}
	e.Kind, e.Generation = EventGeneration, v.Int32()
	if !v.Ok() {
		return errCutShort
	}
	return nil
}

func (e *Event) readGroupMember(key, value []byte) error {
	k := kbin.Reader{Src: key[2:]}
	e.Kind, e.Group, e.Type = EventMemberLeft, k.String(), typeConsumer
	e.Members = []Member{{ID: k.String()}}
	if !k.Ok() {
		return errCutShort
	}
	if value == nil {
		return nil
	}
	if err := checkVersion(value, 0); err != nil {
		return err
	}
	v, m := kbin.Reader{Src: value[2:]}, &e.Members[0]
	e.Kind, m.InstanceID = EventMember, orEmpty(v.CompactNullableString())
	v.CompactNullableString() // the rack
	m.ClientID = v.CompactString()
	m.Host = v.CompactString()
	for n := v.CompactArrayLen(); n > 0 && v.Ok(); n-- {
		m.Topics = append(m.Topics, v.CompactString())
	}
	if !v.Ok() {
		return errCutShort
	}
	return nil
}
