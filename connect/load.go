package connect

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"
)

const overrideOrigin = "-X"

// Load reads a properties file, if file is not empty, then applies overrides,
// each of the form key=value.
func Load(file string, overrides []string) (*Settings, error) {
	if file != "" {
		return nil, errors.New("properties files cannot be read yet")
	}
	var entries []entry
	for i, override := range overrides {
		key, value, ok := strings.Cut(override, "=")
		if !ok {
			return nil, fmt.Errorf("-X number %d is not of the form key=value", i+1)
		}
		entries = append(entries, entry{key, value, overrideOrigin})
	}
	c := newConfig(entries)
	s := &Settings{Brokers: splitList(c.take("bootstrap.servers").value), Consumer: readConsumer(c)}
	if len(s.Brokers) == 0 {
		s.Brokers = nil
	}
	var options []kgo.Opt
	if id := c.take("client.id").value; id != "" {
		options = append(options, kgo.ClientID(id))
	}
	for _, e := range c.unused() {
		c.failf(e, "is not supported yet")
	}
	if c.err != nil {
		return nil, c.err
	}
	s.options = func() []kgo.Opt { return slices.Clone(options) }
	return s, nil
}

func canonical(key string) string { return strings.ToLower(key) }
