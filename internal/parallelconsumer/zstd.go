package parallelconsumer

import (
	"bytes"

	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	// A block of zstd (RFC 8878) holds at most 128 KiB.
	mostBlocks    = 16
	mostBodyBytes = mostBlocks * 128 << 10
)

var decompressor = kgo.DefaultDecompressor()

func decompress(frame []byte) ([]byte, bool) {
	if !isSmallFrame(frame) {
		return nil, false
	}
	body, err := decompressor.Decompress(frame, kgo.CodecZstd)
	return body, err == nil
}

// isSmallFrame reports whether data is exactly one frame of at most mostBodyBytes.
// The decompressor's own limit is 2 GiB, and only a client can be given another.
func isSmallFrame(data []byte) bool {
	const (
		singleSegment, hasChecksum, dictionary = 0x20, 0x04, 0x03
		repeatedByte                           = 1
	)
	data, ok := bytes.CutPrefix(data, []byte{0x28, 0xB5, 0x2F, 0xFD})
	take := func(n int) (littleEndian uint64) {
		if ok = ok && n <= len(data); !ok {
			return 0
		}
		for i, b := range data[:min(n, 8)] {
			littleEndian |= uint64(b) << (8 * i)
		}
		data = data[n:]
		return littleEndian
	}
	header := take(1)
	sizeWidth := [...]int{0, 2, 4, 8}[header>>6]
	if header&singleSegment == 0 {
		take(1) // the window
	} else {
		sizeWidth = max(sizeWidth, 1)
	}
	if header&dictionary != 0 || take(sizeWidth) > mostBodyBytes {
		return false
	}
	for range mostBlocks {
		block := take(3)
		last, kind, size := block&1 == 1, block>>1&3, int(block>>3)
		if kind == repeatedByte {
			size = 1
		}
		if take(size); last {
			take(int(header & hasChecksum))
			return ok && len(data) == 0
		}
	}
	return false
}
