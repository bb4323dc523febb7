package kafka

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
)

func TestEachPartitionsLimitFitsItsBatches(t *testing.T) {
	const partitions, batch = 256, 64 << 10
	cl, err := kgo.NewClient() // it never connects
	if err != nil {
		t.Fatal(err)
	}
	defer cl.Close()
	size := fetchSize{Round: Round{Memory: 8 << 20}}
	check := func(when string, least, most int32) {
		t.Helper()
		size.apply(cl, partitions)
		if got := cl.OptValue(kgo.FetchMaxPartitionBytes).(int32); got < least || got > most {
			t.Errorf("%s a partition may bring %d bytes, want %d to %d", when, got, least, most)
		}
	}
	size.start(cl)
	check("before any batch is seen", batch, 1<<20)
	for range 3 {
		size.OnFetchBatchRead(kgo.BrokerMetadata{}, "", 0, kgo.FetchBatchMetrics{NumRecords: 500, CompressedBytes: batch, UncompressedBytes: batch})
		check("afterwards", batch, 3*batch)
	}
	size.Deep = true
	check("in a deep round", 4*batch, 1<<20)
}
