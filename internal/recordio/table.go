package recordio

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/spout/spout/internal/textfile"
)

// maxTitles is how many rows above the header can be titles.
const maxTitles = 10

type row struct {
	line  int
	cells []string
}

// table turns CSV rows into JSON objects of strings. It guesses no types, since
// 007 and 1,5 have no one reading.
type table struct {
	source io.Reader
	opts   Options

	csv       *textfile.CSV
	ahead     []row
	names     []string // "" for a column with no name
	keyColumn int
	line      int

	sawTotal, sawEmptyKey bool

	buf     bytes.Buffer
	encoder *json.Encoder
}

func (t *table) next() (*kgo.Record, error) {
	if t.names == nil {
		if err := t.open(); err != nil {
			return nil, err
		}
	}
	r, err := t.read()
	if err != nil {
		return nil, err
	}
	t.line = r.line
	if len(r.cells) < len(t.names) || len(trimBlank(r.cells)) > len(t.names) {
		return nil, textfile.Errorf(r.line, "the header has %d cells and this row %d, when split at %q: check its quotes, or give --separator",
			len(t.names), len(r.cells), t.csv.Separator())
	}
	t.buf.Reset()
	opener := byte('{')
	for i, name := range t.names {
		if name == "" {
			if strings.TrimSpace(r.cells[i]) != "" {
				return nil, textfile.Errorf(r.line, "column %d has a value but no name: name it in the header row", i+1)
			}
			continue
		}
		t.writeString(opener, name)
		t.writeString(':', r.cells[i])
		opener = ','
	}
	t.buf.WriteByte('}')
	record := &kgo.Record{Partition: NoPartition, Value: bytes.Clone(t.buf.Bytes())}
	if t.opts.Key != "" {
		record.Key = append([]byte{}, r.cells[t.keyColumn]...)
	}
	t.noteOddRow(r)
	return record, nil
}

// noteOddRow warns, once for each kind, of rows that may be a report's totals or units and not data.
func (t *table) noteOddRow(r row) {
	if first := strings.TrimSuffix(r.cells[0], ":"); !t.sawTotal && (strings.EqualFold(first, "total") || strings.EqualFold(first, "grand total")) {
		t.sawTotal = true
		t.warnf("line %d looks like a row of totals, and becomes a record like any other", r.line)
	}
	if !t.sawEmptyKey && t.opts.Key != "" && r.cells[t.keyColumn] == "" {
		t.sawEmptyKey = true
		t.warnf("line %d has nothing in its key column; all such rows get the empty key", r.line)
	}
}

func (t *table) warnf(format string, args ...any) {
	if t.opts.Warn != nil {
		t.opts.Warn(fmt.Sprintf(format, args...))
	}
}

func (t *table) writeString(before byte, s string) {
	t.buf.WriteByte(before)
	_ = t.encoder.Encode(s)         // a string and a buffer cannot fail
	t.buf.Truncate(t.buf.Len() - 1) // its newline
}

func (t *table) read() (row, error) {
	if len(t.ahead) > 0 {
		r := t.ahead[0]
		t.ahead = t.ahead[1:]
		return r, nil
	}
	cells, err := t.csv.Read()
	for _, cell := range cells {
		if !utf8.ValidString(cell) {
			err = &textfile.LineError{Line: t.csv.Line(), Err: errNotUTF8}
		}
	}
	return row{line: t.csv.Line(), cells: cells}, err
}

func (t *table) open() (err error) {
	t.encoder = json.NewEncoder(&t.buf)
	t.encoder.SetEscapeHTML(false)
	if t.csv, err = textfile.NewCSV(t.source, MaxLine, t.opts.Separator); err != nil {
		return err
	}
	header, err := t.findHeader()
	if err != nil {
		return err
	}
	names := trimBlank(header.cells)
	seen := map[string]bool{}
	for i := range names {
		if names[i] = strings.TrimSpace(names[i]); names[i] != "" && seen[names[i]] {
			return textfile.Errorf(header.line, "two columns are named %.40q: the first row must be a header of distinct names", names[i])
		}
		seen[names[i]] = true
	}
	if t.keyColumn = slices.Index(names, t.opts.Key); t.keyColumn < 0 {
		t.keyColumn = slices.IndexFunc(names, func(name string) bool { return strings.EqualFold(name, t.opts.Key) })
	}
	if t.opts.Key != "" && t.keyColumn < 0 {
		return textfile.Errorf(header.line, "no key column %q among %s", t.opts.Key, listNames(names))
	}
	if !slices.ContainsFunc(names, func(name string) bool { return !isNumber(name) }) {
		return textfile.Errorf(header.line, "the first row is all numbers: add a header row that names the columns")
	}
	if i := slices.IndexFunc(names, func(name string) bool { return isNumber(name) && strings.ContainsAny(name, "0123456789") }); i >= 0 {
		t.warnf("line %d is taken as the header and is not sent, but %.40q looks like data", header.line, names[i])
	}
	t.names = names
	return nil
}

// findHeader passes over titles: rows of one cell that stand above a wider table.
func (t *table) findHeader() (row, error) {
	var narrow []row
	for len(narrow) <= maxTitles {
		r, err := t.read()
		if errors.Is(err, io.EOF) && len(narrow) > 0 {
			break
		}
		if err != nil {
			return row{}, err
		}
		if t.csv.Width() == 1 {
			return r, nil
		}
		if len(trimBlank(r.cells)) > 1 {
			for _, title := range narrow {
				t.warnf("line %d: passed over %.40q as a title; the header is line %d", title.line, title.cells[0], r.line)
			}
			return r, nil
		}
		narrow = append(narrow, r)
	}
	t.ahead = narrow[1:]
	return narrow[0], nil
}

// trimBlank drops the empty cells that spreadsheets pad rows with.
func trimBlank(cells []string) []string {
	for len(cells) > 0 && strings.TrimSpace(cells[len(cells)-1]) == "" {
		cells = cells[:len(cells)-1]
	}
	return cells
}

func isNumber(cell string) bool { return strings.Trim(cell, "0123456789.,+-") == "" }
