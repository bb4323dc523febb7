package recordio

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	// maxNamesShown keeps a list of fields or columns on one readable line.
	maxNamesShown = 12
	// maxKeyDepth bounds how often a line is parsed again on the way to its key.
	maxKeyDepth = 16
)

var errNotUTF8 = errors.New("the text is not UTF-8: save it as UTF-8, or name its encoding, as in --encoding windows-1252")

func parseJSONLine(line []byte, keyField string) (*kgo.Record, error) {
	line = bytes.TrimSpace(line)
	record := &kgo.Record{Partition: NoPartition, Value: bytes.Clone(line)}
	if keyField == "" {
		return record, checkJSON(line)
	}
	raw, err := field(line, keyField)
	if err != nil || !utf8.Valid(line) {
		return nil, cmp.Or(checkJSON(line), err)
	}
	if raw[0] == '{' || raw[0] == '[' {
		return nil, fmt.Errorf("key field %q is an object or an array: name a string or a number inside it, as in %s.id", keyField, keyField)
	}
	record.Key, err = bytesOf(raw)
	return record, err
}

func checkJSON(line []byte) error {
	if !utf8.Valid(line) {
		return errNotUTF8
	}
	if json.Valid(line) {
		return nil
	}
	err := json.Unmarshal(line, new(json.RawMessage))
	switch line = bytes.TrimSpace(line); {
	case bytes.HasPrefix(line, []byte("[")):
		return fmt.Errorf("not JSON (%w): give one value per line, as from jq -c '.[]'", err)
	case bytes.HasPrefix(line, []byte("{")):
		return fmt.Errorf("not JSON (%w): give one whole value per line, as from jq -c", err)
	}
	return fmt.Errorf("not JSON (%w): for other input use --format csv or --format lines", err)
}

// field finds path in a JSON object: as a name in its own right, or else by its dots.
func field(object []byte, path string) (json.RawMessage, error) {
	rest := path
	for range maxKeyDepth {
		var fields map[string]json.RawMessage
		if json.Unmarshal(object, &fields) != nil || fields == nil {
			return nil, fmt.Errorf("no key field %q: found %.20s where an object should be", path, object)
		}
		if value, ok := fields[rest]; ok {
			return value, nil
		}
		head, tail, nested := strings.Cut(rest, ".")
		if object, rest = fields[head], tail; !nested || object == nil {
			return nil, fmt.Errorf("no key field %q among %s", path, listNames(slices.Sorted(maps.Keys(fields))))
		}
	}
	return nil, fmt.Errorf("key field %q is more than %d levels deep", path, maxKeyDepth)
}

func listNames(names []string) string {
	if len(names) > maxNamesShown {
		return fmt.Sprintf("%.40q and %d more", names[:maxNamesShown], len(names)-maxNamesShown)
	}
	return fmt.Sprintf("%.40q", names)
}
