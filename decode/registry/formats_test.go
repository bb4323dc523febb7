package registry_test

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"math/big"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/sr"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/spout/spout"
	"github.com/spout/spout/decode"
	"github.com/spout/spout/decode/avro"
	"github.com/spout/spout/decode/jsonschema"
	"github.com/spout/spout/decode/protoschema"
	"github.com/spout/spout/decode/registry"
	"github.com/spout/spout/internal/schemasamples"
)

func connect(t testing.TB, urls ...string) *registry.Client {
	t.Helper()
	client, err := registry.New(registry.Config{URLs: urls, Timeout: time.Minute})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(client.Close)
	return client
}

func anyToJSON(c *registry.Client) decode.Decoder[json.RawMessage] {
	return registry.Decoder(c, avro.JSON(), protoschema.JSON(), jsonschema.JSON())
}

func framed(id uint32, payload string) *spout.Record {
	return &spout.Record{Value: append(binary.BigEndian.AppendUint32([]byte{0}, id), payload...)}
}

func permanent(err error) bool {
	_, ok := errors.AsType[*decode.Error](err)
	return ok
}

func TestConfluentsRecordsBecomeJSON(t *testing.T) {
	for _, protoText := range []bool{false, true} {
		samples := schemasamples.Start(t, protoText)
		d := anyToJSON(connect(t, samples.Registry.URL()))
		for name, want := range map[string]string{
			"avro": schemasamples.Avro, "avro key": `"customer-17"`, "avro bytes": `"AP9yYXc="`, "json": schemasamples.JSON,
			"protobuf": schemasamples.Protobuf, "protobuf nested": `{"sku":"tea","unit_count":2}`, "protobuf second": `{"cents":0}`,
		} {
			for _, name := range []string{name, name + " by header"} {
				r, err := decode.Converter{Key: d, Value: d}.Convert(t.Context(), samples.Records[name])
				if err != nil {
					t.Errorf("%s: %v", name, err)
				} else if got := string(r.Key) + string(r.Value); got != want {
					t.Errorf("%s:\n got %s\nwant %s", name, got, want)
				}
			}
		}
	}
}

func TestAvroFillsAStructAndResolvesToTheReadersSchema(t *testing.T) {
	type order struct {
		ID       int64     `avro:"id"`
		Total    *big.Rat  `avro:"total"`
		Placed   time.Time `avro:"placed"`
		Currency string    `avro:"currency"`
	}
	samples := schemasamples.Start(t, false)
	client := connect(t, samples.Registry.URL())
	o, err := registry.Decoder(client, avro.Into[order]()).Value(t.Context(), samples.Records["avro"])
	if err != nil || o.ID != 1<<53+1 || o.Total.FloatString(2) != "-12.50" || o.Placed.UnixMilli() != 1706693400250 || o.Currency != "" {
		t.Errorf("%+v, %v", o, err)
	}
	format, err := avro.Resolved[order](`{"type":"record","name":"shop.Order","fields":[
		{"name":"id","type":"long"},{"name":"currency","type":"string","default":"EUR"}]}`)
	if err != nil {
		t.Fatal(err)
	}
	if o, err = registry.Decoder(client, format).Value(t.Context(), samples.Records["avro"]); err != nil || o != (order{ID: 1<<53 + 1, Currency: "EUR"}) {
		t.Errorf("%+v, %v", o, err)
	}
	if _, err := registry.Decoder(client, format).Value(t.Context(), samples.Records["json"]); !permanent(err) || !strings.Contains(err.Error(), "type is JSON") {
		t.Errorf("a JSON record: %v", err)
	}
}

func TestAGeneratedTypeTakesOnlyItsOwnMessage(t *testing.T) {
	samples := schemasamples.Start(t, true)
	samples.Registry.SeedSchema("when", 1, 50, sr.Schema{Type: sr.TypeProtobuf, Schema: `syntax = "proto3"; package google.protobuf;
		import "confluent/meta.proto"; message Duration { int64 seconds = 1 [(confluent.field_meta) = {doc: "whole"}]; }`})
	client, r := connect(t, samples.Registry.URL()), framed(50, "\x00\x08\x07")
	if d, err := registry.Decoder(client, protoschema.Into[*durationpb.Duration]()).Value(t.Context(), r); err != nil || d.GetSeconds() != 7 {
		t.Errorf("%v, %v", d, err)
	}
	_, err := registry.Decoder(client, protoschema.Into[*timestamppb.Timestamp]()).Value(t.Context(), r)
	if !permanent(err) || !strings.Contains(err.Error(), "is a google.protobuf.Duration, not") {
		t.Error(err)
	}
}

func TestBadRecordsArePermanent(t *testing.T) {
	samples := schemasamples.Start(t, true)
	elsewhere := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("a $ref was fetched") }))
	defer elsewhere.Close()
	samples.Registry.SeedSchema("outside", 1, 50, sr.Schema{Type: sr.TypeJSON, Schema: `{"$ref":"` + elsewhere.URL + `/a.json"}`})
	samples.Registry.SeedSchema("import", 1, 51, sr.Schema{Type: sr.TypeProtobuf, Schema: `syntax = "proto3"; import "gone.proto";`})
	client := connect(t, samples.Registry.URL())
	d := anyToJSON(client)
	for want, r := range map[string]*spout.Record{
		"does not begin with a schema id":   {Value: []byte(`{"id":1}`)},
		"there is no header":                framed(1<<31, ""),
		"holds no schema id":                {Value: []byte("x"), Headers: []spout.Header{{Key: "__value_schema_id", Value: []byte{1, 2}}}},
		"it is null":                        {},
		"ends early":                        framed(2, "\x02"),
		"1 bytes follow":                    framed(3, "\x02ab"),
		"index is damaged":                  framed(6, "\xfe\xff\xff\xff\x0f"),
		"no message at index [9]":           framed(6, "\x02\x12"),
		"damaged or cut short":              framed(6, "\x00\x12\x7f"),
		"at '/customer/name': got number":   framed(10, `{"id":1,"customer":{"name":7}}`),
		"exponent past 999":                 framed(10, `{"id":1e999999}`),
		"not among the schema's references": framed(50, `{}`),
		"gone.proto":                        framed(51, "\x00"),
	} {
		if _, err := d.Value(t.Context(), r); !permanent(err) || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "\n") {
			t.Errorf("want %q, got %v", want, err)
		}
	}
	if o, err := registry.Decoder(client, registry.UncheckedJSON[struct{ ID int }]()).Value(t.Context(), framed(10, `{"id":-1}`)); err != nil || o.ID != -1 {
		t.Errorf("unchecked: %v, %v", o, err)
	}
}

func FuzzDecoder(f *testing.F) {
	samples := schemasamples.Start(f, true)
	d := anyToJSON(connect(f, samples.Registry.URL()))
	for _, r := range samples.Records {
		header, _ := r.Header("__value_schema_id")
		f.Add(r.Value, header)
	}
	f.Fuzz(func(t *testing.T, value, header []byte) {
		r := &spout.Record{Value: value}
		if len(header) > 0 {
			r.Headers = []spout.Header{{Key: "__value_schema_id", Value: header}}
		}
		switch text, err := d.Value(t.Context(), r); {
		case err == nil && !json.Valid(text):
			t.Errorf("not JSON: %q", text)
		case err != nil && !permanent(err) && !errors.Is(err, registry.ErrUnknownSchema):
			t.Errorf("a record was taken for an outage: %v", err)
		}
	})
}
