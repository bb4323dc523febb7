package filter_test

import (
	"fmt"
	"log"
	"strings"
	"testing"

	"github.com/spout/spout"
	"github.com/spout/spout/filter"
)

func tagged(tag string) *spout.Record {
	return &spout.Record{Headers: []spout.Header{{Key: "tag", Value: []byte("earlier")}, {Key: "tag", Value: []byte(tag)}}}
}

func TestTagsMatchExactly(t *testing.T) {
	records := []*spout.Record{tagged("a"), tagged("b c"), tagged("A"), tagged(" a"), tagged(""), {}}
	for expression, want := range map[string]string{
		"": "012345", " * ": "012345", "a": "0", " a||b c ": "01", "a || || b ||": "0", "earlier": "",
	} {
		keep, err := filter.Tags("tag", expression)
		if err != nil {
			t.Fatal(err)
		}
		got := ""
		for i, r := range records {
			if keep(r) {
				got += fmt.Sprint(i)
			}
		}
		if got != want {
			t.Errorf("%q takes %q, want %q", expression, got, want)
		}
	}
	for _, slip := range []string{"a | b", "a ||| b", "||", "a || *"} {
		if _, err := filter.Tags("tag", slip); err == nil {
			t.Errorf("%q was accepted", slip)
		}
	}
}

func FuzzTags(f *testing.F) {
	f.Add("a || b", "b")
	f.Add("|||", "")
	f.Fuzz(func(t *testing.T, expression, tag string) {
		keep, err := filter.Tags("tag", expression)
		if err == nil && !keep(&spout.Record{}) && keep(tagged(tag)) && !strings.Contains(expression, tag) {
			t.Errorf("%q takes %q", expression, tag)
		}
	})
}

func ExampleTags() {
	// spout.Wrap(handler, spout.Filter(wanted)) puts it ahead of a handler.
	wanted, err := filter.Tags("event", "created || paid")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(wanted(&spout.Record{Headers: []spout.Header{{Key: "event", Value: []byte("paid")}}}), wanted(&spout.Record{}))
	// Output: true false
}
