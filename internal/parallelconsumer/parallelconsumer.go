// Package parallelconsumer reads the map of finished records that Confluent's
// Parallel Consumer keeps in the metadata of a commit.
//
// The map has no checksum, and metadata mistaken for one would skip records,
// while a map that is refused only repeats some. So Decode takes only what
// that library writes: a map that begins with an unfinished record, ends with a
// finished one, and has not a bit to spare.
package parallelconsumer

import (
	"encoding/base64"
	"math"
	"slices"
	"strings"

	"github.com/spout/spout/internal/checkpoint"
)

// mostRuns bounds the memory for a map that compresses very well.
const mostRuns = 1 << 18

type encoding struct {
	// width is the size in bytes of a bitset's count, or of each run.
	width              int
	bitset, compressed bool
}

// encodings are named by a map's first byte.
var encodings = map[byte]encoding{
	'l': {width: 2, bitset: true}, 'a': {width: 2, bitset: true, compressed: true},
	'o': {width: 4, bitset: true}, 's': {width: 4, bitset: true, compressed: true},
	'n': {width: 2}, 'J': {width: 2, compressed: true},
	'e': {width: 4}, 'p': {width: 4, compressed: true},
}

// Decode reads the metadata that was committed with offset. If that is not a
// map it returns checkpoint.At(offset) and false.
func Decode(metadata string, offset int64) (checkpoint.Checkpoint, bool) {
	c := checkpoint.At(offset)
	runs, ok := readRuns(metadata)
	if !ok || offset < 0 {
		return c, false
	}
	for pair := range slices.Chunk(runs, 2) {
		open, finished := pair[0], pair[1]
		if open+finished > math.MaxInt64-c.Frontier {
			return checkpoint.At(offset), false
		}
		c.Open = append(c.Open, checkpoint.Run{From: c.Frontier, To: c.Frontier + open})
		c.Frontier += open + finished
	}
	return c, true
}

// readRuns returns pairs of positive lengths: unfinished records, then finished ones.
func readRuns(metadata string) (runs []int64, ok bool) {
	// Package base64 would pass over line breaks.
	if len(metadata) > checkpoint.MaxLimit || strings.ContainsAny(metadata, "\r\n") {
		return nil, false
	}
	data, err := base64.StdEncoding.Strict().DecodeString(metadata)
	if err != nil || len(data) == 0 {
		return nil, false
	}
	e, ok := encodings[data[0]]
	body := data[1:]
	if ok && e.compressed {
		body, ok = decompress(body)
	}
	if !ok || len(body) < e.width {
		return nil, false
	}
	if e.bitset {
		runs, ok = bitsetRuns(number(body[:e.width]), body[e.width:])
	} else {
		runs, ok = listedRuns(body, e.width)
	}
	switch {
	case !ok:
		return nil, false
	case slices.Equal(runs, []int64{0}):
		return nil, true // records are under way, and none above the commit has finished
	case len(runs)%2 != 0 || slices.Min(runs) <= 0:
		return nil, false
	}
	return runs, e.bitset || e.compressed || unlikeText(runs, e.width, strings.HasSuffix(metadata, "="))
}

// number reads a signed big-endian integer.
func number(field []byte) int64 {
	n := int64(int8(field[0]))
	for _, b := range field[1:] {
		n = n<<8 | int64(b)
	}
	return n
}

// bitsetRuns reads count bits, lowest first and set if finished, which zeros and one spare byte follow.
func bitsetRuns(count int64, bits []byte) ([]int64, bool) {
	if count < 0 || int64(len(bits)) != (count+7)/8+1 {
		return nil, false
	}
	runs := []int64{0}
	for i := range int64(len(bits)) * 8 {
		bit := int(bits[i/8] >> (i % 8) & 1)
		switch {
		case i >= count && bit == 1, len(runs) > mostRuns:
			return nil, false
		case i >= count:
		case bit == len(runs)%2:
			runs = append(runs, 1)
		default:
			runs[len(runs)-1]++
		}
	}
	return runs, true
}

func listedRuns(body []byte, width int) (runs []int64, ok bool) {
	if len(body)%width != 0 || len(body)/width > mostRuns {
		return nil, false
	}
	for field := range slices.Chunk(body, width) {
		runs = append(runs, number(field))
	}
	return runs, true
}

// unlikeText guards the two encodings that have no structure to check. Read as
// runs, a word such as "blueprinting" or the base64 of one such as "node1" gives
// only large numbers, and a word has no padding.
func unlikeText(runs []int64, width int, padded bool) bool {
	if width == 4 {
		return runs[0] < 1<<20
	}
	startsLow, hasShortRun := runs[0] < 1<<12, slices.Min(runs) < 1<<8
	return startsLow && hasShortRun || padded && (startsLow || hasShortRun)
}
