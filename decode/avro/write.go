package avro

import (
	"encoding/base64"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/avro"
)

// maxDecimal bounds a decimal's bytes and its scale, since printing one is not linear.
const maxDecimal = 1000

func (w *walker) write(parts ...string) {
	if w.out == nil {
		return
	}
	for _, part := range parts {
		w.out = append(w.out, part...)
	}
}

func (w *walker) writeString(text []byte) {
	if w.out == nil {
		return
	}
	const hex = "0123456789abcdef"
	w.out = append(w.out, '"')
	for _, c := range text {
		switch {
		case c == '"' || c == '\\':
			w.out = append(w.out, '\\', c)
		case c == '\n':
			w.out = append(w.out, '\\', 'n')
		case c < ' ':
			w.out = append(w.out, '\\', 'u', '0', '0', hex[c>>4], hex[c&15])
		default:
			w.out = append(w.out, c)
		}
	}
	w.out = append(w.out, '"')
}

func (w *walker) writeFloat(v float64, bits int) {
	switch size := math.Abs(v); {
	case w.out == nil:
	case math.IsNaN(v):
		w.write(`"NaN"`)
	case math.IsInf(v, 1):
		w.write(`"Infinity"`)
	case math.IsInf(v, -1):
		w.write(`"-Infinity"`)
	case size >= 1e-6 && size < 1e21:
		w.out = strconv.AppendFloat(w.out, v, 'f', -1, bits)
	default:
		w.out = strconv.AppendFloat(w.out, v, 'g', -1, bits)
	}
}

// units are how many of each make a second, and the fraction that shows one.
var units = map[string]struct {
	perSecond int64
	fraction  string
}{"millis": {1e3, ".000"}, "micros": {1e6, ".000000"}, "nanos": {1e9, ".000000000"}}

// writeInteger leaves a time that RFC 3339 cannot spell as its number.
func (w *walker) writeInteger(n *node, v int64) {
	if w.out == nil {
		return
	}
	const day, year0, year10000 = 86400, -62167219200, 253402300800
	var seconds, nanos int64
	layout := ""
	what, name, _ := strings.Cut(strings.TrimPrefix(n.logical, "local-"), "-")
	if unit, ok := units[name]; ok {
		seconds, nanos = v/unit.perSecond, v%unit.perSecond*(1e9/unit.perSecond)
		switch {
		case what == "time" && v >= 0 && seconds < day:
			layout = time.TimeOnly + unit.fraction
		case what == "timestamp" && n.kind == "long":
			if layout = "2006-01-02T15:04:05" + unit.fraction; !strings.HasPrefix(n.logical, "local-") {
				layout += "Z07:00"
			}
		}
	} else if n.logical == "date" && n.kind == "int" {
		seconds, layout = v*day, time.DateOnly
	}
	if layout == "" || seconds <= year0 || seconds >= year10000 {
		w.out = strconv.AppendInt(w.out, v, 10)
		return
	}
	w.write(`"`, time.Unix(seconds, nanos).UTC().Format(layout), `"`)
}

func (w *walker) writeBytes(n *node, b []byte) {
	switch {
	case n.logical == "decimal" && (len(b) > maxDecimal || n.scale > maxDecimal):
		w.fail(fmt.Errorf("a decimal's size or scale is over %d", maxDecimal))
	case w.out == nil:
	case n.logical == "decimal":
		w.write(`"`, avro.RatFromBytes(b, n.scale).FloatString(n.scale), `"`)
	case n.logical == "uuid" && n.kind == "fixed" && len(b) == 16:
		w.out = fmt.Appendf(w.out, `"%x-%x-%x-%x-%x"`, b[:4], b[4:6], b[6:8], b[8:10], b[10:])
	default:
		w.out = append(base64.StdEncoding.AppendEncode(append(w.out, '"'), b), '"')
	}
}
