package cmdutil

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/width"
)

// PrintJSON writes v to stdout as one indented JSON document.
func (a *App) PrintJSON(v any) error { return writeJSON(a.Out, v, "  ") }

// WriteJSONLine writes v as one line of JSON Lines.
func WriteJSONLine(w io.Writer, v any) error { return writeJSON(w, v, "") }

func writeJSON(w io.Writer, v any, indent string) error {
	var buf bytes.Buffer
	enc := json.NewEncoder(&buf)
	enc.SetEscapeHTML(false)
	enc.SetIndent("", indent)
	if err := enc.Encode(v); err != nil {
		return err
	}
	_, err := w.Write(escapeUnsafe(buf.Bytes()))
	return err
}

// escapeUnsafe escapes what encoding/json leaves raw and a terminal acts on.
// Valid JSON has such characters only inside strings, so its meaning is kept.
func escapeUnsafe(doc []byte) []byte {
	var out []byte
	copied := 0
	for i := 0; i < len(doc); {
		if doc[i] <= '~' {
			i++
			continue
		}
		r, size := utf8.DecodeRune(doc[i:])
		if size == 1 || isUnsafe(r) {
			out = fmt.Appendf(append(out, doc[copied:i]...), `\u%04x`, r)
			copied = i + size
		}
		i += size
	}
	if out == nil {
		return doc
	}
	return append(out, doc[copied:]...)
}

// Table prints aligned columns for people.
type Table struct {
	w    io.Writer
	rows [][]string
}

// Table starts a table on stdout.
func (a *App) Table(headers ...string) *Table { return NewTable(a.Out, headers...) }

// NewTable starts a table on w, with no header row if there are no headers.
func NewTable(w io.Writer, headers ...string) *Table {
	t := &Table{w: w}
	if len(headers) > 0 {
		t.rows = append(t.rows, headers)
	}
	return t
}

// Row adds a row. Cells are formatted as by fmt.Sprint and made safe, and an empty one shows as "-".
func (t *Table) Row(cells ...any) {
	row := make([]string, len(cells))
	for i, cell := range cells {
		if row[i] = Safe(fmt.Sprint(cell)); row[i] == "" {
			row[i] = "-"
		}
	}
	t.rows = append(t.rows, row)
}

// Flush writes the table.
func (t *Table) Flush() error {
	var widths []int
	for _, row := range t.rows {
		for i, cell := range row {
			if i == len(widths) {
				widths = append(widths, 0)
			}
			widths[i] = max(widths[i], displayWidth(cell))
		}
	}
	w := bufio.NewWriter(t.w)
	for _, row := range t.rows {
		for i, cell := range row {
			end := "\n"
			if i < len(row)-1 {
				end = strings.Repeat(" ", widths[i]-displayWidth(cell)+2)
			}
			_, _ = w.WriteString(cell + end) // Flush reports it
		}
	}
	t.rows = nil
	return w.Flush()
}

func displayWidth(s string) int {
	columns := 0
	for _, r := range s {
		columns += runeWidth(r)
	}
	return columns
}

func runeWidth(r rune) int {
	if r < utf8.RuneSelf {
		return 1
	}
	if unicode.In(r, unicode.Mn, unicode.Me, unicode.Cf) {
		return 0
	}
	if kind := width.LookupRune(r).Kind(); kind == width.EastAsianWide || kind == width.EastAsianFullwidth {
		return 2
	}
	return 1
}

// Count spells n with a regular noun: "1 record", "20,000 records".
func Count[N int | int32 | int64](n N, noun string) string {
	if n != 1 {
		noun += "s"
	}
	digits := strconv.FormatInt(int64(n), 10)
	for i := len(digits) - 3; i > 0 && digits[i-1] != '-'; i -= 3 {
		digits = digits[:i] + "," + digits[i:]
	}
	return digits + " " + noun
}
