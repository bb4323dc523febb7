package decode_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/spout/spout"
	"github.com/spout/spout/decode"
	"github.com/spout/spout/spouttest"
)

type order struct{ Item string }

func valued(text string) *spout.Record { return &spout.Record{Value: []byte(text)} }

func permanent(err error) bool {
	_, ok := errors.AsType[*decode.Error](err)
	return ok
}

func TestJSONNeverGivesAZeroValueBySurprise(t *testing.T) {
	for want, r := range map[string]*spout.Record{
		"it is null": {}, "JSON null is not": valued(" null\n"), "unexpected end": valued(""), "not UTF-8": valued("{\"item\":\"\xff\"}"),
		"after top-level": valued("{}{}"), "Schema Registry": valued("\x00\x00\x00\x00\x01{}"),
		"nested more than": valued(strings.Repeat("[", 501)), "1000000 values": valued("[" + strings.Repeat("0,", 1_000_000) + "0]"),
		"100000 objects": valued("[" + strings.Repeat("{},", 100_000) + "{}]"),
	} {
		if _, err := decode.JSON[order]().Value(t.Context(), r); !permanent(err) || !strings.Contains(err.Error(), want) {
			t.Errorf("want %q, got %v", want, err)
		}
	}
	brackets := `\"` + strings.Repeat("[", 600)
	if o, err := decode.JSON[order]().Value(t.Context(), valued("\ufeff"+`{"item":"`+brackets+`"}`)); err != nil || o.Item != brackets[1:] {
		t.Errorf("%v, %v", o, err)
	}
}

func TestOptionalTellsNullFromEmpty(t *testing.T) {
	d, r := decode.Optional(decode.String()), valued("")
	if key, err := d.Key(t.Context(), r); key != nil || err != nil {
		t.Errorf("a null key: %v, %v", key, err)
	}
	if value, err := d.Value(t.Context(), r); value == nil || err != nil {
		t.Errorf("an empty value: %v, %v", value, err)
	}
	if _, err := decode.String().Key(t.Context(), r); !errors.Is(err, decode.ErrNull) || !strings.HasPrefix(err.Error(), "decode key") {
		t.Error(err)
	}
}

func TestOnlyAPlainErrorOfADecoderIsPermanent(t *testing.T) {
	plain := errors.New("no")
	for _, cause := range []error{plain, spout.Unavailable(plain), fmt.Errorf("x: %w", spout.RetryAfter(time.Second, plain)), spout.ErrFiltered} {
		_, err := decode.Func(func(context.Context, decode.Field) (int, error) { return 0, cause }).Value(t.Context(), valued(""))
		//nolint:errorlint // ErrFiltered must stay bare
		if !errors.Is(err, cause) || permanent(err) != (cause == plain) || cause == spout.ErrFiltered && err != cause {
			t.Errorf("%#v became %#v", cause, err)
		}
	}
}

func TestAnAddressThatDoesNotParseIsNoNetworkError(t *testing.T) {
	if _, err := decode.JSON[net.IP]().Value(t.Context(), valued(`"x"`)); !permanent(err) {
		t.Errorf("an IP address: %v", err)
	}
	_, badMAC := net.ParseMAC("x")
	_, badURL := url.Parse(strings.Repeat(":", 2))
	for cause, want := range map[error]bool{
		badMAC: true, badURL: true,
		&net.OpError{Op: "dial", Err: badMAC}: false, &url.Error{Op: "Get", Err: errors.New("EOF")}: false,
	} {
		_, err := decode.Func(func(context.Context, decode.Field) (int, error) { return 0, cause }).Value(t.Context(), valued(""))
		if permanent(err) != want {
			t.Errorf("%v: permanent is %t", err, !want)
		}
	}
}

func TestARecordIsFinishedWhenAllItsValuesAre(t *testing.T) {
	b := spouttest.New(t)
	b.CreateTopic("dead", 1)
	b.Produce("t", "k", "1\r\n\n2\n3", "", "0\n0", "4\n0", "5\nsix")
	cfg := b.Config("g", "t")
	cfg.DeadLetterTopic = "dead"
	var seen []int
	counts := b.Run(cfg, decode.Each(decode.Lines(decode.JSON[int]()), func(_ context.Context, r *spout.Record, n int) error {
		if n == 0 {
			return spout.ErrFiltered
		}
		if seen = append(seen, n); n == 2 && r.Attempt == 1 {
			return errors.New("not yet")
		}
		return nil
	})).Counts
	if fmt.Sprint(seen) != "[1 2 1 2 3 4]" || counts.Acked != 2 || counts.Filtered != 2 || counts.Permanent != 1 {
		t.Errorf("saw %v, %+v", seen, counts)
	}
	if letters := b.DeadLetters("dead"); len(letters) != 1 || !strings.Contains(letters[0].Error, "line 2") {
		t.Errorf("letters: %v", letters)
	}
}

func FuzzJSONLines(f *testing.F) {
	for _, seed := range []string{"", "{}\n[1,\"\\\"\"]\r\n", "\ufeffnull", "\"\\", "]]]"} {
		f.Add([]byte(seed))
	}
	d := decode.Lines(decode.JSON[json.RawMessage]())
	f.Fuzz(func(t *testing.T, data []byte) {
		values, err := d.Value(t.Context(), &spout.Record{Value: data})
		if err != nil && !permanent(err) {
			t.Error(err)
		}
		for _, value := range values {
			if !json.Valid(value) {
				t.Errorf("accepted %q", value)
			}
		}
	})
}
