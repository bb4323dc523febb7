package jsonschema

import (
	"runtime"
	"strings"
	"testing"

	"github.com/spout/spout/decode/registry"
)

func TestRefusingARecordTakesLittleMemory(t *testing.T) {
	const (
		tree   = `{"type":"array","items":{"$ref":"#"}}`
		choice = `{"oneOf":[{"type":"string"},
			{"type":"object","required":["and"],"properties":{"of":{"$ref":"#"}}},
			{"type":"object","required":["not"],"properties":{"of":{"$ref":"#"}}}]}`
	)
	for _, c := range []struct{ schema, data string }{
		{tree, strings.Repeat("[", 490) + strings.Repeat("0,", 5000) + "0" + strings.Repeat("]", 490)},
		{choice, strings.Repeat(`{"not":1,"of":`, 14) + "0" + strings.Repeat("}", 14)},
	} {
		read, err := JSON().Compile(registry.Schema{Text: c.schema})
		if err != nil {
			t.Fatal(err)
		}
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err = read(registry.Payload{Data: []byte(c.data)})
		runtime.ReadMemStats(&after)
		if taken := after.TotalAlloc - before.TotalAlloc; err == nil || taken > 16<<20 {
			t.Errorf("%d bytes took %d KiB: %.100v", len(c.data), taken>>10, err)
		}
	}
}

func TestEachDraftFindsItsOwnRoot(t *testing.T) {
	for _, schema := range []string{
		`{"type":"array","items":{"$ref":"#"}}`,
		`{"$id":"https://example.com/tree","type":"array","items":{"$ref":"tree"}}`,
		`{"$schema":"http://json-schema.org/draft-04/schema#","type":"array","items":{"$ref":"#"}}`,
		`{"$schema":"https://json-schema.org/draft/2019-09/schema","$recursiveAnchor":true,"type":"array","items":{"$recursiveRef":"#"}}`,
		`{"$schema":"https://json-schema.org/draft/2020-12/schema","$dynamicAnchor":"n","type":"array","unevaluatedItems":{"$dynamicRef":"#n"}}`,
	} {
		read, err := JSON().Compile(registry.Schema{Text: schema})
		if err != nil {
			t.Fatal(err)
		}
		if _, err := read(registry.Payload{Data: []byte("[[],[[]]]")}); err != nil {
			t.Errorf("%s: %v", schema, err)
		}
		for inner, valid := range map[string]bool{"[]": true, "0": false} {
			deep := strings.Repeat("[", 20) + inner + strings.Repeat("]", 20)
			if _, err := read(registry.Payload{Data: []byte(deep)}); (err == nil) != valid {
				t.Errorf("%s, deep %s: %v", schema, inner, err)
			}
		}
		if _, err := read(registry.Payload{Data: []byte("[[],[0]]")}); err == nil || !strings.Contains(err.Error(), "/1/0") {
			t.Errorf("%s: %v", schema, err)
		}
	}
}
