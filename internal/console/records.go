package console

import (
	"bytes"
	"cmp"
	"context"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/spout/spout/internal/timeparse"
	"github.com/spout/spout/reader"
)

const (
	pageSize = 50
	// One search reads this many records or bytes, whichever comes first.
	mostSearched      = 20_000
	mostSearchedBytes = 64 << 20
	mostSearchText    = 1 << 10
)

// recordsQuery is a page of a topic: the records from a place on, or else the last before one.
type recordsQuery struct {
	topic      string
	partitions []int32
	// from is the zero Position in a query that reads backwards.
	from, to reader.Position
	search   []byte
}

func (q recordsQuery) backwards() bool { return q.from == reader.Position{} }

func parseRecordsQuery(values url.Values) (recordsQuery, error) {
	q := recordsQuery{topic: values.Get("topic"), to: reader.Latest(), search: bytes.ToLower([]byte(values.Get("search")))}
	if err := checkTopic(q.topic); err != nil {
		return q, err
	}
	if len(values.Get("search")) > mostSearchText {
		return q, badRequest("the text to search for is over %d bytes", mostSearchText)
	}
	if text := values.Get("partition"); text != "" {
		n, err := strconv.ParseUint(text, 10, 31)
		if err != nil {
			return q, badRequest("%.40q is not a partition: give its number", text)
		}
		q.partitions = []int32{int32(n)}
	}
	from, before := strings.TrimSpace(values.Get("from")), values.Get("before")
	if before == "" && (from == "" || from == "latest") {
		return q, nil
	}
	if q.partitions == nil {
		return q, badRequest("choose a partition to read it from a given place")
	}
	if before != "" {
		n, err := strconv.ParseUint(before, 10, 63)
		if err != nil || from != "" {
			return q, badRequest("before takes an offset, and excludes from")
		}
		q.to = reader.Offset(int64(n))
	} else if from == "earliest" {
		q.from = reader.Earliest()
	} else if n, err := strconv.ParseUint(from, 10, 63); err == nil {
		q.from = reader.Offset(int64(n))
	} else if at, err := timeparse.Parse(from); err == nil {
		q.from = reader.Time(at.Time)
	} else {
		return q, badRequest("start from latest, earliest, an offset or a time: %v", err)
	}
	return q, nil
}

type recordsView struct {
	freshness
	// Records are newest first if Backwards.
	Records   []recordView `json:"records"`
	Backwards bool         `json:"backwards"`
	Searched  int          `json:"searched"`
	// In one partition, Older is the "before" of the page before this one, and Newer the "from" of the next.
	Older *int64 `json:"older"`
	Newer *int64 `json:"newer"`
}

func (c *console) serveRecords(r *http.Request) (recordsView, error) {
	values := r.URL.Query()
	q, err := parseRecordsQuery(values)
	if err != nil {
		return recordsView{}, err
	}
	read, err := c.pages.get(r.Context(), values.Encode(), "", func(ctx context.Context) (recordsView, error) { return c.loadRecords(ctx, q) })
	read.value.freshness = read.freshness()
	return read.value, err
}

func (c *console) loadRecords(ctx context.Context, q recordsQuery) (recordsView, error) {
	cfg := reader.Config{Topic: q.topic, Partitions: q.partitions, From: reader.Earliest(), To: reader.Latest(), FetchBytes: 1 << 20, Logger: c.cfg.Logger}
	whole, err := reader.Open(ctx, c.client, cfg)
	if err != nil {
		return recordsView{}, err
	}
	whole.Close()
	logs := whole.Ranges()

	cfg.From, cfg.To = q.from, q.to
	if q.backwards() {
		depth := min(pageSize, mostSearched/len(logs))
		if len(q.search) > 0 {
			depth = mostSearched / len(logs)
		}
		cfg.From = reader.Last(int64(max(depth, 1)))
	}
	records, err := reader.Open(ctx, c.client, cfg)
	if err != nil {
		return recordsView{}, err
	}
	defer records.Close()
	page, covered, err := c.readPage(ctx, records, q)
	if len(logs) == 1 && covered.From > logs[0].From {
		page.Older = &covered.From
	}
	if len(logs) == 1 && covered.To < logs[0].To {
		page.Newer = &covered.To
	}
	return page, err
}

var errSearchTooLarge = badRequest("the records are too large to read that many at once: choose a partition and a place to start from")

// readPage also returns the offsets that the page covers, if it is of one partition.
func (c *console) readPage(ctx context.Context, records *reader.Reader, q recordsQuery) (recordsView, reader.Range, error) {
	page, covered := recordsView{Records: []recordView{}, Backwards: q.backwards()}, records.Ranges()[0]
	newestFirst := func(x, y recordView) int {
		if len(records.Ranges()) == 1 {
			return cmp.Compare(y.Offset, x.Offset)
		}
		return cmp.Or(y.Timestamp.Compare(x.Timestamp), cmp.Compare(y.Offset, x.Offset), cmp.Compare(x.Partition, y.Partition))
	}
	var size int
	for r, err := range records.All(ctx) {
		if err != nil {
			return page, covered, err
		}
		if !page.Backwards && (len(page.Records) == pageSize || page.Searched == mostSearched || size > mostSearchedBytes) {
			covered.To = r.Offset
			break
		}
		if size > mostSearchedBytes {
			return page, covered, errSearchTooLarge
		}
		page.Searched, size = page.Searched+1, size+len(r.Key)+len(r.Value)
		decoded, problem := c.decode(ctx, r)
		if !mentions(decoded, q.search) {
			continue
		}
		view := newRecordView(decoded, problem)
		at := len(page.Records)
		if page.Backwards {
			at, _ = slices.BinarySearchFunc(page.Records, view, newestFirst)
		}
		if page.Records = slices.Insert(page.Records, at, view); len(page.Records) > pageSize {
			page.Records = page.Records[:pageSize]
			covered.From = page.Records[pageSize-1].Offset
		}
	}
	return page, covered, nil
}

// mentions reports whether a key, value or header contains the lower-case text, in any case.
func mentions(r *kgo.Record, text []byte) bool {
	has := func(data []byte) bool { return bytes.Contains(bytes.ToLower(data), text) }
	return len(text) == 0 || has(r.Key) || has(r.Value) ||
		slices.ContainsFunc(r.Headers, func(h kgo.RecordHeader) bool { return has([]byte(h.Key)) || has(h.Value) })
}
