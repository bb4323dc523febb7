package checkpoint

import "math/bits"

// bitWriter packs bits, most significant first, and pads with zeros.
type bitWriter struct {
	bytes []byte
	count int
}

// gamma writes n ≥ 1 in binary, after one zero fewer than it has digits.
func (w *bitWriter) gamma(n uint64) {
	for digit := 2*bits.Len64(n) - 2; digit >= 0; digit-- {
		if w.count%8 == 0 {
			w.bytes = append(w.bytes, 0)
		}
		w.bytes[w.count/8] |= byte(n>>digit&1) << (7 - w.count%8)
		w.count++
	}
}

type bitReader struct {
	bytes []byte
	count int
}

// atPadding reports whether only the zeros that fill the last byte are left.
func (r *bitReader) atPadding() bool {
	left := 8*len(r.bytes) - r.count
	return left == 0 || left < 8 && r.bytes[len(r.bytes)-1]<<(8-left) == 0
}

// gamma returns the next number, or 0 if it is cut off or too large.
func (r *bitReader) gamma() int64 {
	var n int64
	for zeros := 0; r.count < 8*len(r.bytes) && zeros < 63; {
		n = n<<1 | int64(r.bytes[r.count/8]>>(7-r.count%8)&1)
		r.count++
		if n == 0 {
			zeros++
		} else if bits.Len64(uint64(n)) > zeros {
			return n
		}
	}
	return 0
}
