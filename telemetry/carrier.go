package telemetry

import (
	"slices"
	"strings"

	"github.com/spout/spout"
)

// longestHeader is the limit of W3C baggage, which is the longest of the usual fields.
const longestHeader = 8192

// carrier lets a propagator read and write a record's headers. As in HTTP,
// where they usually come from, their letter case does not matter.
type carrier []spout.Header

// Get returns the last value, since a producer that forwards headers appends its own.
func (c *carrier) Get(key string) string {
	for _, h := range slices.Backward(*c) {
		if strings.EqualFold(h.Key, key) && len(h.Value) <= longestHeader {
			// Header mappers that write JSON put quotes around a string.
			return strings.Trim(string(h.Value), "\" \t\r\n")
		}
	}
	return ""
}

func (c *carrier) Set(key, value string) {
	c.remove(key)
	*c = append(*c, spout.Header{Key: key, Value: []byte(value)})
}

func (c *carrier) remove(key string) {
	*c = slices.DeleteFunc(*c, func(h spout.Header) bool { return strings.EqualFold(h.Key, key) })
}

func (c *carrier) Keys() []string {
	keys := make([]string, len(*c))
	for i, h := range *c {
		keys[i] = h.Key
	}
	return keys
}
