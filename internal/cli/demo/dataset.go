package demo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/spout/spout/internal/cli/cmdutil"
	"github.com/spout/spout/internal/recordio"
	"github.com/spout/spout/internal/textfile"
)

const (
	maxRecords     = 250_000
	maxFileBytes   = 64 << 20
	maxRecordBytes = 900 << 10 // under Kafka's default limit
	inputLimits    = "250,000 records and 64 MiB"
)

var errTooLarge = errors.New("the demo takes up to " + inputLimits + ": give it the start of the file, or load it all with 'spout produce'")

// produceHints turns advice about flags that only produce has into advice for the demo.
var produceHints = strings.NewReplacer(
	"for other input use --format csv or --format lines", "give one JSON value per line, or a file named .csv",
	", or name its encoding, as in --encoding windows-1252", "",
	", or give --separator", "",
)

// dataset is the records to play, in the order that each key must keep.
type dataset struct {
	records []*kgo.Record
	noun    string
	// keyField is empty if the records came with their keys, or have none.
	keyField string
	keys     int
	// busiest is how many records the commonest key has.
	busiest int
}

func newDataset(records []*kgo.Record, noun, keyField string) *dataset {
	d := &dataset{records: records, noun: noun, keyField: keyField, busiest: 1}
	perKey := map[string]int{}
	for _, r := range records {
		if r.Key != nil {
			perKey[string(r.Key)]++
			d.busiest = max(d.busiest, perKey[string(r.Key)])
		}
	}
	d.keys = len(perKey)
	return d
}

func (d *dataset) String() string {
	text := cmdutil.Count(len(d.records), d.noun) + " with " + cmdutil.Count(d.keys, "key")
	if d.keyField != "" {
		text += " (" + d.keyField + ")"
	}
	return text
}

func generateOrders(n int) *dataset {
	const ordersEach = 20
	random := rand.New(rand.NewPCG(1, 2))
	records := make([]*kgo.Record, n)
	for i := range records {
		customer := fmt.Sprint("customer-", random.IntN(max(1, n/ordersEach)))
		records[i] = &kgo.Record{
			Key:   []byte(customer),
			Value: fmt.Appendf(nil, `{"order":%d,"customer":%q,"cents":%d}`, i+1, customer, 100+random.IntN(20_000)),
		}
	}
	return newDataset(records, "order", "customer")
}

func readInput(ctx context.Context, app *cmdutil.App, path, key string) (*dataset, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("--input: %w", err)
	}
	defer f.Close()
	defer context.AfterFunc(ctx, func() { _ = f.Close() })() // a pipe can block for ever

	opts := recordio.Options{Name: "input.jsonl", Key: key, Warn: func(message string) { app.Warnf("%s", message) }}
	if ext := strings.ToLower(filepath.Ext(path)); ext == ".csv" || ext == ".tsv" {
		opts.Name = path
	}
	records, format, err := readRecords(f, opts)
	if err != nil {
		return nil, fmt.Errorf("%s: %s", path, produceHints.Replace(err.Error()))
	}
	if key == "" && format != recordio.Records {
		if key = guessKey(records); key == "" {
			app.Notef("No field looks like a key, so no record waits for another; --key names one.")
		} else {
			app.Notef("Taking %q as the key; --key names another field.", key)
		}
	}
	return newDataset(records, "record", key), nil
}

func readRecords(f *os.File, opts recordio.Options) ([]*kgo.Record, recordio.Format, error) {
	if info, err := f.Stat(); err == nil && info.IsDir() {
		return nil, "", errors.New("it is a folder: name a file")
	} else if err == nil && info.Size() > maxFileBytes {
		return nil, "", errTooLarge
	}
	in := &io.LimitedReader{R: f, N: maxFileBytes + 1}
	reader, err := recordio.NewReader(in, opts)
	if err != nil {
		return nil, "", err
	}
	var records []*kgo.Record
	for total := 0; ; {
		r, err := reader.Next()
		switch {
		case in.N == 0 || total > 2*maxFileBytes || err == nil && len(records) == maxRecords: // CSV grows as JSON
			return nil, "", errTooLarge
		case errors.Is(err, io.EOF) && len(records) == 0:
			return nil, "", errors.New("it has no records")
		case errors.Is(err, io.EOF):
			return records, reader.Format(), nil
		case err != nil:
			return nil, "", err
		case len(r.Key)+len(r.Value) > maxRecordBytes:
			return nil, "", textfile.Errorf(reader.Line(), "the record is over %v, the most that the demo takes", cmdutil.ByteSize(maxRecordBytes))
		}
		total += len(r.Value)
		records = append(records, &kgo.Record{Key: r.Key, Value: r.Value})
	}
}
