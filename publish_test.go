package spout

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
)

func TestAPublishedStatusIsBounded(t *testing.T) {
	stuck := slices.Repeat([]StuckRecord{{Error: strings.Repeat("<", 1024)}}, mostPublishedStuck)
	for partitions, omits := range map[int]bool{1: false, 100: false, 1500: true} {
		encoded := encodeStatus(memberStatus{Partitions: slices.Repeat([]PartitionStatus{{Stuck: stuck[:min(len(stuck), 1500/partitions)]}}, partitions)})
		var got memberStatus
		if err := json.Unmarshal(encoded, &got); err != nil || len(encoded) > mostStatusBytes ||
			len(got.Partitions)+got.Omitted != partitions || (got.Omitted > 0) != omits {
			t.Errorf("%d partitions take %d bytes, with %d omitted; error %v", partitions, len(encoded), got.Omitted, err)
		}
	}
}
