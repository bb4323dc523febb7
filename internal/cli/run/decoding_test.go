package run

import (
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/spout/spout"
	"github.com/spout/spout/internal/schemasamples"
)

func TestRecordsAreDecodedAndFilteredInEveryMode(t *testing.T) {
	samples := schemasamples.Start(t, true)
	record := func(tag string, value []byte) spout.Record {
		return spout.Record{Key: []byte("k"), Value: value, Headers: []spout.Header{
			{Key: "tag", Value: []byte(tag)}, {Key: "content-type", Value: []byte("application/avro")},
		}}
	}
	of := samples.Records
	for _, mode := range []string{"", "--batch 10", "--batch 10 --batch-per-key"} {
		var (
			mu     sync.Mutex
			bodies strings.Builder
		)
		cli, b := setUp(t, func(w http.ResponseWriter, r *http.Request) {
			mu.Lock()
			defer mu.Unlock()
			var batch struct{ Records []struct{ ID string } }
			if _ = json.NewDecoder(io.TeeReader(r.Body, &bodies)).Decode(&batch); r.Header.Get("Content-Type") != "application/json" {
				t.Errorf("the type is %s", r.Header.Get("Content-Type"))
			}
			results := []map[string]string{}
			for _, r := range batch.Records {
				results = append(results, map[string]string{"id": r.ID, "status": "ack"})
			}
			_ = json.NewEncoder(w).Encode(map[string]any{"results": results})
		})
		b.CreateTopic("dead", 1)
		b.ProduceRecords("t",
			record("other", []byte("another format")), record("order", of["json"].Value), record("order", of["avro"].Value),
			record("order", []byte("damaged")), record("order", of["protobuf second"].Value), record("order", of["protobuf"].Value))
		cli.Env["SPOUT_FILTER"], cli.Env["SPOUT_REGISTRY"] = `value.customer.name startsWith "Zoë"`, samples.Registry.URL()

		out := cli.OK(strings.Fields("run --until-end --json --dlq dead --attempts 1 --tags order --decode registry " + mode)...)
		var counts spout.Counts
		if err := json.Unmarshal([]byte(out), &counts); err != nil || counts.Acked != 2 || counts.Filtered != 2 || counts.DeadLettered != 2 {
			t.Errorf("%q: %s", mode, out)
		}
		mu.Lock()
		if got := bodies.String(); strings.Count(got, "9007199254740993") != 2 || !strings.Contains(got, "PAID") || !strings.Contains(got, "unit_count") {
			t.Errorf("%q: the endpoint got %s", mode, got)
		}
		mu.Unlock()
		letters := b.DeadLetters("dead")
		if len(letters) != 2 || !strings.HasPrefix(letters[0].Error, "decode value:") || !strings.HasPrefix(letters[1].Error, "filter:") ||
			string(letters[1].Value) != string(of["protobuf second"].Value) || string(letters[1].Headers[1].Value) != "application/avro" {
			t.Errorf("%q: letters must say why, and keep the record as it was: %+v", mode, letters)
		}
	}
}

func TestABadFilterIsRefusedAndFilteredRecordsAreInTheSummary(t *testing.T) {
	cli, b := setUp(t, func(http.ResponseWriter, *http.Request) { t.Error("a record was sent") })
	b.Produce("t", "k", "1", "2")
	cli.Fails(2, "--filter: unknown name vaule", "run", "--until-end", "--filter", "vaule > 1")
	if out := cli.OK("run", "--until-end", "--filter", "value > 2"); !strings.Contains(out, "2 filtered records") {
		t.Error(out)
	}
}
