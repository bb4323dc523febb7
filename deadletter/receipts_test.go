package deadletter

import (
	"errors"
	"os"
	"reflect"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func goldenReceipt(t testing.TB) (key, value string) {
	t.Helper()
	data, err := os.ReadFile("testdata/receipt-v1.txt")
	if err != nil {
		t.Fatal(err)
	}
	lines := strings.Fields(string(data))
	return lines[0], lines[1]
}

func TestTheGoldenReceiptIsReadAndWritten(t *testing.T) {
	key, value := goldenReceipt(t)
	want := receipt{1, 2, []run{{0, 3}, {7, 7}}, "orders.retry", time.Date(2024, 1, 31, 9, 30, 0, 0, time.UTC)}
	if got, err := parseReceipt([]byte(key), []byte(value)); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("read %+v, %v", got, err)
	}
	if got, err := want.record("r", key[:strings.LastIndex(key, "/")+1]); err != nil || string(got.Key) != key || string(got.Value) != value {
		t.Errorf("wrote %s %s, %v", got.Key, got.Value, err)
	}
	if _, err := parseReceipt([]byte(key), []byte(`{"version":2,"runs":"other"}`)); !errors.Is(err, errNewerReceipt) {
		t.Errorf("a newer version gave %v", err)
	}
}

func FuzzParseReceipt(f *testing.F) {
	key, value := goldenReceipt(f)
	f.Add(value)
	f.Add(strings.Replace(value, "7,7", "7,9", 1))
	f.Fuzz(func(t *testing.T, changed string) {
		if _, err := parseReceipt([]byte(key), []byte(changed)); (err == nil) != (changed == value) {
			t.Errorf("got %v", err)
		}
	})
}

func TestMergedRunsCoverExactlyTheirOffsets(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var runs []run
		var want [60]bool
		for _, n := range rapid.SliceOfN(rapid.Int64Range(0, 199), 0, 15).Draw(t, "runs") {
			r := run{n / 4, n/4 + n%4}
			runs = append(runs, r)
			for offset := r[0]; offset <= r[1]; offset++ {
				want[offset] = true
			}
		}
		book := receiptBook{runs: map[int32][]run{1: mergeRuns(runs)}}
		for offset, covered := range want {
			if book.covers(1, int64(offset)) != covered || book.covers(0, int64(offset)) {
				t.Fatalf("offset %d of %v", offset, book.runs)
			}
		}
	})
}
