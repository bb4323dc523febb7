// Package rules holds what all of Spout's stores accept, and how they word their refusals.
package rules

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/spout/spout"
)

// maxName keeps a group and a topic within one entry of a PostgreSQL index.
const maxName = 1024

// CheckGroup refuses a name that some store could not keep apart from others.
func CheckGroup(group string) error {
	if group == "" {
		return errors.New("the group has no name")
	}
	return checkText("the group's name", group)
}

// CheckPartition is CheckGroup for the full name of a partition.
func CheckPartition(group, topic string, partition int32) error {
	if topic == "" || partition < 0 {
		return fmt.Errorf("topic %q, partition %d is not a partition of Kafka's", topic, partition)
	}
	if err := CheckGroup(group); err != nil {
		return err
	}
	return checkText("the topic's name", topic)
}

// CheckWrite refuses a checkpoint that would not come back as it was given.
func CheckWrite(claim spout.Claim, c spout.Checkpoint) error {
	if err := CheckPartition(claim.Group, claim.Topic, claim.Partition); err != nil {
		return err
	}
	switch {
	case c.Topic != claim.Topic || c.Partition != claim.Partition:
		return fmt.Errorf("the checkpoint is for %s/%d but the claim is for %s/%d", c.Topic, c.Partition, claim.Topic, claim.Partition)
	case c.Offset < 0:
		return fmt.Errorf("offset %d is negative", c.Offset)
	case len(c.Metadata) > spout.MaxStoredMetadata:
		return fmt.Errorf("the metadata has %d bytes, and the limit is %d", len(c.Metadata), spout.MaxStoredMetadata)
	case strings.ContainsFunc(c.Metadata, func(r rune) bool { return r == 0 || r > unicode.MaxASCII }):
		return errors.New("the metadata must be ASCII without NUL")
	}
	if err := checkText("the topic's id", c.TopicID); err != nil {
		return err
	}
	return checkText("the start-over label", c.StartedOver)
}

func checkText(what, text string) error {
	if len(text) > maxName {
		return fmt.Errorf("%s has %d bytes, and the limit is %d", what, len(text), maxName)
	}
	if !utf8.ValidString(text) || strings.ContainsRune(text, 0) {
		return fmt.Errorf("%s must be UTF-8 without NUL", what)
	}
	return nil
}

// NewClaim returns a claim with a random token above 0. A counter would start
// again if its record were damaged, deleted or restored from a backup.
func NewClaim(group, topic string, partition int32) spout.Claim {
	return spout.Claim{Group: group, Topic: topic, Partition: partition, Token: 1 + rand.Int64N(math.MaxInt64)}
}

// Fenced is the error of a write under a claim that is not the latest.
func Fenced(claim spout.Claim) error {
	return fmt.Errorf("%s/%d: %w", claim.Topic, claim.Partition, spout.ErrFenced)
}

// Damage gathers what a Load could not read into an error of one line.
type Damage struct {
	first error
	count int
}

// Add notes that the checkpoint at a place could not be read.
func (d *Damage) Add(place string, cause error) {
	if d.count++; d.count == 1 {
		d.first = fmt.Errorf("%s: %w: %w", place, spout.ErrDamaged, cause)
	}
}

// Err is nil if nothing was added.
func (d *Damage) Err() error {
	if d.count > 1 {
		return fmt.Errorf("%w (and %d more)", d.first, d.count-1)
	}
	return d.first
}
