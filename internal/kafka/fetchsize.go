package kafka

import (
	"errors"
	"sync"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kgo"
)

// RecordOverhead is about what a record takes in memory besides its bytes.
const RecordOverhead = 288

const smallestFetch = 16 << 10

// Round is what one round of fetches should be like.
type Round struct {
	// Memory is what it should come to.
	Memory int64
	// Deep takes much from a few partitions in turn, which costs both ends less than a little from each.
	Deep bool
}

const deepPartitions = 8

// fetchSize sizes fetches by the memory that they come to. Kafka's limits count
// bytes on the wire, and small or compressed records take many times that.
type fetchSize struct {
	Round

	// The user's or franz-go's limits, which are never exceeded.
	mostInAll, mostPerPartition int64
	// What the latest fetches were like.
	inAll, batchBytes, recordMemory int64

	mu   sync.Mutex
	seen struct{ wire, memory, records, batches int64 }
}

// OnFetchBatchRead implements kgo.HookFetchBatchRead.
func (f *fetchSize) OnFetchBatchRead(_ kgo.BrokerMetadata, _ string, _ int32, m kgo.FetchBatchMetrics) {
	const batchHeader = 61
	f.mu.Lock()
	defer f.mu.Unlock()
	f.seen.wire += int64(m.CompressedBytes) + batchHeader
	f.seen.memory += int64(m.UncompressedBytes) + int64(m.NumRecords)*RecordOverhead
	f.seen.records += int64(m.NumRecords)
	f.seen.batches++
}

// start begins small, since nothing is known yet of how the records inflate.
func (f *fetchSize) start(cl *kgo.Client) {
	inAll, _ := cl.OptValue(kgo.FetchMaxBytes).(int32)
	perPartition, _ := cl.OptValue(kgo.FetchMaxPartitionBytes).(int32)
	f.mostInAll, f.mostPerPartition = int64(inAll), int64(perPartition)
	f.inAll, f.recordMemory = max(smallestFetch, f.Memory/32), f.Memory/64+1
	// A fetch session keeps a partition's limit until its offset moves, which a limit under its batches prevents.
	f.batchBytes = f.inAll / 2
	f.apply(cl, 1)
}

func (f *fetchSize) apply(cl *kgo.Client, partitions int) {
	f.mu.Lock()
	seen := f.seen
	f.seen = struct{ wire, memory, records, batches int64 }{}
	f.mu.Unlock()
	if seen.records > 0 {
		// Each broker that leads one of the partitions has a fetch of its own.
		fetches := int64(max(1, min(partitions, len(cl.DiscoveredBrokers()))))
		fits := float64(f.Memory/fetches) * float64(seen.wire) / float64(seen.memory)
		f.inAll = max(smallestFetch, min(4*f.inAll, int64(fits)))
		f.batchBytes, f.recordMemory = seen.wire/seen.batches, seen.memory/seen.records
	}
	inAll := min(f.inAll, f.mostInAll)
	if f.Deep {
		partitions = min(partitions, deepPartitions)
	}
	// Every partition gets its part, but a part smaller than a batch brings nothing.
	perPartition := min(max(inAll/int64(partitions), 2*f.batchBytes, smallestFetch), f.mostPerPartition, inAll)
	cl.UpdateFetchMaxBytes(int32(inAll), int32(perPartition))
}

// unpacker stops decompressing once a round of fetches has come to its budget.
// Sizing by the last round cannot foresee records that turn compressible.
type unpacker struct {
	inner kgo.Decompressor
	left  atomic.Int64
}

// allow begins a round that should come to target.
func (u *unpacker) allow(target int64) { u.left.Store(2 * target) }

var errBudgetSpent = errors.New("this round of fetches has unpacked enough")

// Decompress implements kgo.Decompressor.
func (u *unpacker) Decompress(src []byte, codec kgo.CompressionCodecType) ([]byte, error) {
	if u.left.Load() <= 0 {
		return nil, errBudgetSpent
	}
	out, err := u.inner.Decompress(src, codec)
	u.left.Add(-int64(len(out)))
	return out, err
}

// offsetsWorthSeeking is the distance beyond which seeking beats reading on.
func (f *fetchSize) offsetsWorthSeeking() int64 { return 2*f.Memory/max(1, f.recordMemory) + 1 }
