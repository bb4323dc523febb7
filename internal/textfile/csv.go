package textfile

import (
	"bytes"
	"encoding/csv"
	"errors"
	"io"
	"strings"
	"unicode/utf8"
)

const (
	separators  = ",;\t|"
	sampleLines = 50
	sampleBytes = 256 << 10
)

// CSV reads rows of a delimited file. It passes over rows whose cells are all
// blank, and Excel's "sep=;" first line. Rows may differ in length.
type CSV struct {
	feed      *lineFeed
	reader    *csv.Reader
	separator rune
	width     int
	line      int
}

// NewCSV decodes r as NewLines does, and refuses a row of more than limit bytes.
// Separator 0 picks the comma, semicolon, tab or bar that best fits the first rows.
func NewCSV(r io.Reader, limit int, separator rune) (*CSV, error) {
	lines := NewLines(r, limit)
	var sample []byte
	for n := 0; n < sampleLines && len(sample) < sampleBytes && lines.Scan(); {
		line := lines.Bytes()
		if declared, ok := declaredSeparator(line); ok && n == 0 {
			if line = nil; separator == 0 {
				separator = declared
			}
		}
		if len(line) > 0 {
			n++
		}
		sample = append(append(sample, line...), '\n')
	}
	if err := lines.Err(); err != nil {
		return nil, err
	}
	c := &CSV{feed: &lineFeed{lines: lines, pending: sample}}
	candidates := separators
	if separator != 0 {
		candidates = string(separator)
	}
	c.separator, c.width = sniff(sample, candidates)
	c.reader = newCSVReader(c.feed, c.separator)
	return c, nil
}

// Separator returns the separator in use.
func (c *CSV) Separator() rune { return c.separator }

// Width returns the most common number of cells among the first rows.
func (c *CSV) Width() int { return c.width }

// Line returns the line on which the last row read began.
func (c *CSV) Line() int { return c.line }

// Read returns the next row, or io.EOF. Spaces around a cell are dropped unless they are inside its quotes.
func (c *CSV) Read() ([]string, error) {
	for {
		c.feed.row, c.feed.offsets = c.feed.row[:0], c.feed.offsets[:0]
		row, err := c.reader.Read()
		if parse, ok := errors.AsType[*csv.ParseError](err); ok {
			return nil, Errorf(parse.StartLine, `%w: put the cell in quotes, and write a quote inside it as ""`, parse.Err)
		}
		if err != nil {
			return nil, err
		}
		if blank(row) {
			continue
		}
		for i, cell := range row {
			if trimmed := strings.TrimSpace(cell); trimmed != cell && c.feed.at(c.reader.FieldPos(i)) != '"' {
				row[i] = trimmed
			}
		}
		c.line, _ = c.reader.FieldPos(0)
		return row, nil
	}
}

func newCSVReader(r io.Reader, separator rune) *csv.Reader {
	reader := csv.NewReader(r)
	reader.Comma = separator
	reader.FieldsPerRecord = -1
	// Trimming would swallow the empty cells of a tab-separated row.
	reader.TrimLeadingSpace = separator != '\t' && separator != ' '
	return reader
}

func declaredSeparator(line []byte) (rune, bool) {
	line = bytes.Trim(line, `"`)
	if len(line) != len("sep=;") || !bytes.EqualFold(line[:4], []byte("sep=")) || line[4] >= utf8.RuneSelf || line[4] == 0 || line[4] == '\r' {
		return 0, false
	}
	return rune(line[4]), true
}

// sniff picks the separator that gives the most rows of one width above 1, then
// the widest rows, then the first candidate.
func sniff(sample []byte, candidates string) (separator rune, width int) {
	separator, _ = utf8.DecodeRuneInString(candidates)
	width = 1
	best := 0
	for _, candidate := range candidates {
		counts := map[int]int{}
		reader := newCSVReader(bytes.NewReader(sample), candidate)
		for range sampleLines {
			if row, err := reader.Read(); err == nil && !blank(row) {
				counts[len(row)]++
			}
		}
		for cells, rows := range counts {
			if cells > 1 && (rows > best || (rows == best && cells > width)) {
				separator, width, best = candidate, cells, rows
			}
		}
	}
	return separator, width
}

func blank(row []string) bool {
	for _, cell := range row {
		if strings.TrimSpace(cell) != "" {
			return false
		}
	}
	return true
}

// lineFeed hands encoding/csv one line at a time, so that it can tell how much
// the current row has taken: an unclosed quote must not swallow the file.
type lineFeed struct {
	lines   *Lines
	pending []byte
	buf     []byte
	fed     int    // whole lines so far
	start   int    // the current row's first line
	row     []byte // the current row as it was written
	offsets []int  // where each of its lines begins
}

// at returns the byte at a position in the current row, counted as encoding/csv does.
func (f *lineFeed) at(line, column int) byte { return f.row[f.offsets[line-f.start]+column-1] }

func (f *lineFeed) Read(p []byte) (int, error) {
	if len(f.pending) == 0 {
		if !f.lines.Scan() {
			if err := f.lines.Err(); err != nil {
				return 0, err
			}
			return 0, io.EOF
		}
		f.buf = append(append(f.buf[:0], f.lines.Bytes()...), '\n')
		f.pending = f.buf
	}
	chunk := f.pending[:min(len(p), len(f.pending))]
	if end := bytes.IndexByte(chunk, '\n'); end >= 0 {
		chunk = chunk[:end+1]
	}
	if len(f.row) == 0 {
		f.start = f.fed + 1
	}
	if len(f.row) > 0 || string(chunk) != "\n" {
		if f.start+len(f.offsets) == f.fed+1 {
			f.offsets = append(f.offsets, len(f.row))
		}
		f.row = append(f.row, chunk...)
	}
	if len(f.row) > f.lines.limit+1 {
		return 0, Errorf(f.start, "the row is %w: the limit is %d bytes (is a quote left open?)", ErrTooLong, f.lines.limit)
	}
	if bytes.HasSuffix(chunk, []byte("\n")) {
		f.fed++
	}
	f.pending = f.pending[len(chunk):]
	return copy(p, chunk), nil
}
