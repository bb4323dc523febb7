package cmdutil

import (
	"fmt"
	"io"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Safe returns s as one line that cannot drive a terminal. Control characters
// (C0 and C1), direction overrides, line separators and invalid UTF-8 become
// escapes such as \n, \x1b and \u202e. All else is kept, backslashes included,
// so the result is for reading and not for parsing.
func Safe(s string) string {
	if isPlainASCII(s) {
		return s
	}
	var b strings.Builder
	b.Grow(len(s) + 8)
	for len(s) > 0 {
		r, size := utf8.DecodeRuneInString(s)
		switch {
		case r == '\n':
			b.WriteString(`\n`)
		case r == '\r':
			b.WriteString(`\r`)
		case r == '\t':
			b.WriteString(`\t`)
		case size == 1 && (r == utf8.RuneError || isUnsafe(r)):
			fmt.Fprintf(&b, `\x%02x`, s[0])
		case isUnsafe(r):
			fmt.Fprintf(&b, `\u%04x`, r)
		default:
			b.WriteString(s[:size])
		}
		s = s[size:]
	}
	return b.String()
}

// Preview is Safe for record data, cut to at most limit characters of it and an ellipsis.
func Preview(data []byte, limit int) string {
	end := 0
	for n := 0; n < limit && end < len(data); n++ {
		_, size := utf8.DecodeRune(data[end:])
		end += size
	}
	if end == len(data) {
		return Safe(string(data))
	}
	return Safe(string(data[:end])) + "…"
}

// safeLines applies Safe to a log, which writes a line at a time. slog's own quoting lets DEL through.
type safeLines struct{ w io.Writer }

func (s safeLines) Write(line []byte) (int, error) {
	_, err := io.WriteString(s.w, Safe(strings.TrimSuffix(string(line), "\n"))+"\n")
	return len(line), err
}

func isPlainASCII(s string) bool {
	for i := range len(s) {
		if s[i] < ' ' || s[i] > '~' {
			return false
		}
	}
	return true
}

// isUnsafe is true only for runes below U+10000, so four hex digits spell each.
func isUnsafe(r rune) bool {
	return unicode.IsControl(r) || r == '\u2028' || r == '\u2029' || unicode.Is(unicode.Bidi_Control, r)
}
