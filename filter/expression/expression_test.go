package expression_test

import (
	"context"
	"fmt"
	"log"
	"strings"
	"testing"
	"time"

	"github.com/spout/spout"
	"github.com/spout/spout/filter/expression"
)

func record(value string) *spout.Record {
	r := &spout.Record{
		Topic: "orders", Partition: 2, Offset: 17, Timestamp: time.Date(2024, 1, 31, 9, 0, 0, 0, time.UTC), Key: []byte(`{"id":7}`),
		Headers: []spout.Header{{Key: "source", Value: []byte("old")}, {Key: "source", Value: []byte("web")}},
	}
	if value != "tombstone" {
		r.Value = []byte(value)
	}
	return r
}

func TestWhatAnExpressionSees(t *testing.T) {
	const order = `{"id":9007199254740993,"total":12.5,"count":"3","tags":["a","b"],"gift":true}`
	for _, c := range []struct{ source, value, want string }{
		{`topic == "orders" && partition in [1, 2] && offset == 17 && timestamp < date("2024-02-01")`, order, "true"},
		{`key contains "id" && !keyless && headers.source == "web" && headers["x-y"] == "" && "x" not in headers`, order, "true"},
		{`value.id == 9007199254740993 && value.id != 9007199254740992 && value.total > 12 && "b" in value.tags`, order, "true"},
		{`value.gift`, order, "true"},
		{`any(value.tags, # == "b") && value.tags[0] not in ["x"] && int(value.count) == 3`, order, "true"},
		{`value.missing == "x" || (value.absent?.deep ?? 0) == -1 || value?.absent?.deep == 1`, order, "false"},
		{`headers.source == "app" && value.total > 1`, "not JSON", "false"},
		{`text startsWith "not"`, "not JSON", "true"},
		{`tombstone || value.total > 1`, "tombstone", "true"},
		{`value?.total == nil`, "tombstone", "true"},

		{`value.total > 1`, "tombstone", "this is a tombstone"},
		{`value.total > 1`, "not JSON", "value: as JSON"},
		{`value.total > 1`, "", "value: as JSON"},
		{`value.missing > 1`, order, "invalid operation"},
		{`value.missing`, order, "not true or false"},
		{`value.count == 3`, order, "convert it with int()"},
		{`value.count not in [3, 4]`, order, "convert it with int()"},
		{`"12.5" != value.total`, order, "convert it with string()"},
		{`len(1..value.id) > 0`, order, "memory budget"},
	} {
		f, err := expression.Compile(c.source, expression.Options{})
		if err != nil {
			t.Errorf("%s: %v", c.source, err)
			continue
		}
		match, err := f.Match(record(c.value))
		got := fmt.Sprint(match)
		if err != nil {
			got = err.Error()
		}
		if fails := len(c.want) > len("false"); fails != (err != nil) || !strings.Contains(got, c.want) {
			t.Errorf("%s: got %s, want %s", c.source, got, c.want)
		}
	}
}

func TestAJSONKeyHasFields(t *testing.T) {
	f, err := expression.Compile(`key.id == 7`, expression.Options{JSONKey: true})
	if err != nil {
		t.Fatal(err)
	}
	if match, err := f.Match(record("")); !match || err != nil {
		t.Errorf("%v, %v", match, err)
	}
}

func TestMistakesAreFoundAtTheStart(t *testing.T) {
	for source, want := range map[string]string{
		" ": "empty", "vaule.a == 1": "unknown name vaule", "value.a = 1": "(at 1:9)", "offset + 1": "expected bool",
		"key == 17": "mismatched types", `key matches "("`: "regexp", `$env["value"] == nil`: "$env",
	} {
		if _, err := expression.Compile(source, expression.Options{}); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "\n") {
			t.Errorf("%s: want %q, got %v", source, want, err)
		}
	}
}

func FuzzFilter(f *testing.F) {
	f.Add(`value.a in [1, -2] && "x" != key`, `{"a":1}`)
	f.Add(`let a = value; a?.b == "c"`, `null`)
	f.Fuzz(func(t *testing.T, source, value string) {
		if filter, err := expression.Compile(source, expression.Options{}); err == nil {
			if match, err := filter.Match(record(value)); match && err != nil {
				t.Errorf("a match, and %v", err)
			}
		}
	})
}

func ExampleCompile() {
	large, err := expression.Compile(`value.total > 100`, expression.Options{})
	if err != nil {
		log.Fatal(err)
	}
	handler := spout.Wrap(spout.HandlerFunc(func(context.Context, *spout.Record) error { return nil }), large.Middleware)

	// A consumer from spout.New would make these calls.
	for _, value := range []string{`{"total":250}`, `{"total":5}`, `{}`} {
		fmt.Println(handler.Handle(context.Background(), &spout.Record{Value: []byte(value)}))
	}
	// Output:
	// <nil>
	// filtered out
	// filter: invalid operation: <nil> > int (at 1:13)
}
