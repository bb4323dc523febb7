package offsets

import (
	"cmp"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/spout/spout/internal/letter"
	"github.com/spout/spout/internal/textfile"
)

const (
	mostRowBytes  = 64 << 10
	mostTitleRows = 10
)

// WriteCSV writes offsets as Kafka's tool exports them. That tool expects a
// group column if and only if it is given several groups. Partitions without a
// commit are left out.
func WriteCSV(w io.Writer, commits []Commit, groupColumn bool) error {
	out := csv.NewWriter(w)
	for _, c := range commits {
		if c.Offset == None {
			continue
		}
		row := []string{c.Group, c.Topic, strconv.Itoa(int(c.Partition)), strconv.FormatInt(c.Offset, 10)}
		if !groupColumn {
			row = row[1:]
		}
		if err := out.Write(row); err != nil {
			return err
		}
	}
	out.Flush()
	return out.Error()
}

// columns says where a row has each field. The group is None if it has none.
type columns struct {
	group, topic, partition, offset int
	// first and end bound the cells that may be filled.
	first, end int
}

// readCSV guesses the separator if it is 0.
func readCSV(r io.Reader, separator rune) ([]Commit, error) {
	rows, err := textfile.NewCSV(r, mostRowBytes, separator)
	if err != nil {
		return nil, err
	}
	var (
		commits []Commit
		shape   *columns
		// A row of text at the top is a title if a header follows, and else a bad line.
		titles   int
		titleErr error
	)
	for {
		row, err := rows.Read()
		if errors.Is(err, io.EOF) {
			return commits, titleErr
		}
		if err != nil {
			return nil, err
		}
		if row = trimRow(row); len(row) == 0 || isComment(row) {
			continue
		}
		if header := headerColumns(row); header != nil {
			shape, titleErr = header, nil
			continue
		}
		rowShape := shape
		if rowShape == nil {
			rowShape = positionalColumns(row)
		}
		c, err := rowShape.parse(row)
		if err != nil {
			err = textfile.Errorf(rows.Line(), "%w", err)
			if titles++; shape != nil || titles > mostTitleRows || !couldBeTitle(row) {
				return nil, cmp.Or(titleErr, err)
			}
			titleErr = cmp.Or(titleErr, fmt.Errorf("%w (a title needs a header row below it)", err))
			continue
		}
		if titleErr != nil {
			return nil, titleErr
		}
		shape, c.line = rowShape, rows.Line()
		if commits = append(commits, c); len(commits) > mostFileCommits {
			return nil, errFileTooLarge
		}
	}
}

// isComment is false for a row of the group "#billing", which Kafka's tool can export.
func isComment(row []string) bool {
	text, marked := strings.CutPrefix(row[0], "#")
	return marked && (len(row) < 4 || text == "" || text[0] == ' ')
}

func trimRow(row []string) []string {
	for i := range row {
		row[i] = strings.TrimSpace(row[i])
	}
	for len(row) > 0 && row[len(row)-1] == "" {
		row = row[:len(row)-1]
	}
	return row
}

func firstFilled(row []string) int {
	return slices.IndexFunc(row, func(cell string) bool { return cell != "" })
}

func couldBeTitle(row []string) bool {
	return len(row)-firstFilled(row) < 3 || !slices.ContainsFunc(row, isDigits)
}

func isDigits(cell string) bool {
	return cell != "" && strings.Trim(cell, "0123456789") == ""
}

var headerNoise = strings.NewReplacer(" ", "", "-", "", "_", "", ".", "")

// headerColumns returns nil unless the row names a topic, a partition and an offset column.
func headerColumns(row []string) *columns {
	// Most rows are data, and end in a digit.
	if isDigits(row[len(row)-1]) {
		return nil
	}
	names := make([]string, len(row))
	for i, cell := range row {
		names[i] = headerNoise.Replace(strings.ToLower(cell))
	}
	// Earlier names win, so a preview with both offsets loads its new one.
	find := func(candidates ...string) int {
		for _, name := range candidates {
			if i := slices.Index(names, name); i >= 0 {
				return i
			}
		}
		return None
	}
	c := columns{
		group:     find("group", "groupid", "groupname", "consumergroup"),
		topic:     find("topic", "topicname"),
		partition: find("partition", "partitionid"),
		offset:    find("newoffset", "offset", "currentoffset", "committedoffset", "committed"),
		end:       len(row),
	}
	if c.topic == None || c.partition == None || c.offset == None {
		return nil
	}
	return &c
}

func positionalColumns(row []string) *columns {
	first := firstFilled(row)
	if len(row)-first >= 4 {
		return &columns{group: first, topic: first + 1, partition: first + 2, offset: first + 3, first: first, end: first + 4}
	}
	return &columns{group: None, topic: first, partition: first + 1, offset: first + 2, first: first, end: first + 3}
}

func (s *columns) parse(row []string) (Commit, error) {
	if len(row) > s.end || len(row) <= max(s.group, s.topic, s.partition, s.offset) || firstFilled(row) < s.first {
		want := "topic,partition,offset"
		if s.group != None {
			want = "group," + want
		}
		return Commit{}, fmt.Errorf("want %s, but the row is %.80q", want, strings.Join(row, ","))
	}
	c := Commit{TopicPartition: TopicPartition{Topic: row[s.topic]}, LeaderEpoch: None}
	if s.group != None {
		if c.Group = row[s.group]; c.Group == "" {
			return Commit{}, errNoGroupName
		}
	}
	if err := letter.CheckTopic(c.Topic); err != nil {
		return Commit{}, err
	}
	partition, err := parseWhole("partition", row[s.partition], 32)
	if err != nil {
		return Commit{}, err
	}
	if partition < 0 {
		return Commit{}, fmt.Errorf("partition %d is negative", partition)
	}
	c.Partition = int32(partition)
	c.Offset, err = parseWhole("offset", row[s.offset], 64)
	return c, err
}

var (
	// Three zeros could be thousands, so "1.000" is refused where "1.0" is not.
	zeroFraction = regexp.MustCompile(`[.,]00?$`)
	scientific   = regexp.MustCompile(`^[0-9.,]+[eE]\+?[0-9]+$`)
)

func parseWhole(field, cell string, bits int) (int64, error) {
	n, err := strconv.ParseInt(cell, 10, bits)
	if errors.Is(err, strconv.ErrSyntax) {
		n, err = strconv.ParseInt(zeroFraction.ReplaceAllString(cell, ""), 10, bits)
	}
	switch {
	case err == nil:
		return n, nil
	case errors.Is(err, strconv.ErrRange):
		return 0, fmt.Errorf("%s %.40q is too large", field, cell)
	case scientific.MatchString(cell):
		return 0, fmt.Errorf("%s %.40q may have been rounded by a spreadsheet: write all its digits", field, cell)
	}
	return 0, fmt.Errorf("%s %.40q is not a whole number: write digits only, with no separators", field, cell)
}
