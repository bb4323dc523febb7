package demo

import (
	"cmp"
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	sampleRecords = 5000
	sampleBytes   = 4 << 20
	maxKeyBytes   = 256
	// nesting joins a field to its parent, since names may have dots of their own.
	nesting = "\x00"
)

var (
	idName   = regexp.MustCompile(`(?i:(^|[^a-z])(id|key|uuid|sku)|(customer|user|account|device|session|order)(id)?)$|[a-z](Id|ID|Key)$`)
	timeName = regexp.MustCompile(`(?i:time|date|(^|[^a-z])(at|ts)$)|[a-z]At$`)
)

// candidate is what the sample says of one field.
type candidate struct {
	path   string
	seen   int
	values map[string]bool
	text   bool
}

// merit is 0 for a field that is no key. The best names a thing that has several records.
func (c *candidate) merit() int {
	const fewValues = 8 // as of a status or a country
	repeats := len(c.values) < c.seen
	switch id := idName.MatchString(c.path); {
	case strings.EqualFold(c.path, "key"):
		return 5
	case id && repeats && len(c.values) > 1:
		return 4
	case c.text && repeats && len(c.values) >= fewValues && !timeName.MatchString(c.path):
		return 3
	case id:
		return 2
	case c.text && repeats && len(c.values) > 1 && !timeName.MatchString(c.path):
		return 1
	}
	return 0
}

// guessKey picks a field from the first records, and keys every record that has
// it. It returns the field's name, or "" if none will do.
func guessKey(records []*kgo.Record) string {
	fields := map[string]*candidate{}
	sampled := 0
	for size := 0; sampled < min(len(records), sampleRecords) && size < sampleBytes; sampled++ {
		size += len(records[sampled].Value)
		survey(fields, "", records[sampled].Value)
	}
	candidates := slices.DeleteFunc(slices.Collect(maps.Values(fields)), func(c *candidate) bool {
		return c.seen*10 < sampled*9 || c.merit() == 0
	})
	if len(candidates) == 0 {
		return ""
	}
	best := slices.MaxFunc(candidates, func(a, b *candidate) int {
		return cmp.Or(a.merit()-b.merit(), len(a.values)-len(b.values), cmp.Compare(b.path, a.path))
	})
	path := strings.Split(best.path, nesting)
	for _, r := range records {
		value := json.RawMessage(r.Value)
		for _, name := range path {
			value = members(value)[name]
		}
		r.Key = scalar(value)
	}
	return strings.Join(path, ".")
}

// survey notes the fields of an object, and of the objects directly inside it.
func survey(fields map[string]*candidate, prefix string, object []byte) {
	for name, raw := range members(object) {
		if raw[0] == '{' && prefix == "" {
			survey(fields, name+nesting, raw)
		} else if value := scalar(raw); value != nil {
			c := fields[prefix+name]
			if c == nil {
				c = &candidate{path: prefix + name, values: map[string]bool{}, text: raw[0] == '"'}
				fields[c.path] = c
			}
			c.seen++
			c.values[string(value)] = true
		}
	}
}

// members is nil for anything but an object.
func members(value []byte) (object map[string]json.RawMessage) {
	_ = json.Unmarshal(value, &object)
	return object
}

// scalar returns a short string's text or a number as written, and otherwise nil.
func scalar(raw json.RawMessage) []byte {
	var text string
	switch {
	case len(raw) == 0 || len(raw) > maxKeyBytes:
	case raw[0] == '"' && json.Unmarshal(raw, &text) == nil:
		return []byte(text)
	case raw[0] == '-' || raw[0] >= '0' && raw[0] <= '9':
		return raw
	}
	return nil
}
