package recordio

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"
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
	if err := checkJSON(line); err != nil {
		return nil, err
	}
	record := &kgo.Record{Partition: NoPartition, Value: bytes.Clone(line)}
	if keyField == "" {
		return record, nil
	}
	raw, err := field(string(line), keyField)
	if err != nil {
		return nil, err
	}
	if raw[0] == '{' || raw[0] == '[' {
		return nil, fmt.Errorf("key field %q is an object or an array: name a string or a number inside it, as in %s.id", keyField, keyField)
	}
	record.Key, err = bytesOf([]byte(raw))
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

// field finds path in valid JSON: as a name in its own right, or else by its
// dots. Of two fields with one name the last counts, as in most parsers.
func field(object, path string) (raw string, err error) {
	rest := path
	for range maxKeyDepth {
		if object[0] != '{' {
			return "", fmt.Errorf("no key field %q: found %.20s where an object should be", path, object)
		}
		head, tail, nested := strings.Cut(rest, ".")
		var inner string
		gjson.Parse(object).ForEach(func(name, value gjson.Result) bool {
			switch {
			case name.Str == rest:
				raw = value.Raw
			case nested && name.Str == head:
				inner = value.Raw
			}
			return true
		})
		switch {
		case raw != "":
			return raw, nil
		case inner == "":
			return "", fmt.Errorf("no key field %q among %s", path, listNames(slices.Sorted(maps.Keys(gjson.Parse(object).Map()))))
		}
		object, rest = inner, tail
	}
	return "", fmt.Errorf("key field %q is more than %d levels deep", path, maxKeyDepth)
}

func listNames(names []string) string {
	if len(names) > maxNamesShown {
		return fmt.Sprintf("%.40q and %d more", names[:maxNamesShown], len(names)-maxNamesShown)
	}
	return fmt.Sprintf("%.40q", names)
}
