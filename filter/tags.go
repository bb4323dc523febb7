// Package filter chooses records by a tag in a header. Its subpackage expression
// chooses them by anything in the record, and spout.Filter by a Go function.
package filter

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spout/spout"
)

// Tags returns a predicate for [spout.Filter] from a tag expression like
// RocketMQ's. A record's one tag is the value of its last header with that key.
// "a || b" takes those tagged exactly a or b, and so none without a tag. "*" or
// an empty expression takes every record.
//
// A single bar, or a * among other tags, is an error: read as a tag, such a slip
// would finish every record as filtered.
func Tags(header, expression string) (func(*spout.Record) bool, error) {
	if header == "" {
		return nil, errors.New("name the header that holds the tag")
	}
	if expression = strings.TrimSpace(expression); expression == "" || expression == "*" {
		return func(*spout.Record) bool { return true }, nil
	}
	tags := map[string]bool{}
	for tag := range strings.SplitSeq(expression, "||") {
		switch tag = strings.TrimSpace(tag); {
		case strings.Contains(tag, "|"):
			return nil, fmt.Errorf("%.100q has a single |: separate tags with ||", tag)
		case tag == "*":
			return nil, errors.New("* takes every record, and must stand alone")
		case tag != "":
			tags[tag] = true
		}
	}
	if len(tags) == 0 {
		return nil, errors.New("the expression names no tag")
	}
	return func(r *spout.Record) bool {
		tag, _ := r.Header(header)
		return tags[string(tag)]
	}, nil
}
