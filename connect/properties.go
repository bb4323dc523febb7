package connect

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"golang.org/x/text/encoding/charmap"

	"github.com/spout/spout/internal/textfile"
)

const blanks = " \t\f\u00a0"

// parseProperties reads Java's Properties syntax, or librdkafka's, which
// differs in that a backslash is an ordinary character. A file is librdkafka's
// if it has a key that only librdkafka knows and none that only Java does.
func parseProperties(name string, data []byte) ([]entry, error) {
	text, err := decodeText(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	lines := strings.Split(text, "\n")
	uses := func(keys []string) bool {
		return slices.ContainsFunc(lines, func(line string) bool {
			key, _ := splitLine(strings.TrimLeft(line, blanks))
			return slices.Contains(keys, canonical(key))
		})
	}
	return parseLines(name, lines, uses(librdkafkaKeys) && !uses(javaKeys))
}

// decodeText gives UTF-8 with LF line ends. What is not Unicode is taken as
// ISO-8859-1, the encoding of Java's properties files.
func decodeText(data []byte) (string, error) {
	data, err := io.ReadAll(textfile.Decode(bytes.NewReader(data)))
	if err == nil && !utf8.Valid(data) {
		data, err = charmap.ISO8859_1.NewDecoder().Bytes(data)
	}
	if err != nil {
		return "", err
	}
	if bytes.IndexByte(data, 0) >= 0 {
		return "", errors.New("it is not a text file")
	}
	return strings.NewReplacer("\r\n", "\n", "\r", "\n", "\ufeff", "").Replace(string(data)), nil
}

func parseLines(name string, lines []string, literal bool) ([]entry, error) {
	var entries []entry
	for i := 0; i < len(lines); i++ {
		line := strings.TrimLeft(lines[i], blanks)
		if line == "" || line[0] == '#' || line[0] == '!' {
			continue
		}
		where := fmt.Sprintf("%s:%d", name, i+1)
		// librdkafka has no continued lines, but only a secret can end in a backslash.
		key, _ := splitLine(line)
		mayContinue := !literal || !strings.HasSuffix(canonical(key), "password") && !strings.HasSuffix(canonical(key), "secret")
		var joined strings.Builder
		for mayContinue {
			rest, found := cutContinuation(line)
			if !found {
				break
			}
			joined.WriteString(rest)
			if line = ""; i+1 < len(lines) {
				i++
				line = strings.TrimLeft(lines[i], blanks)
			}
		}
		joined.WriteString(line)

		key, value := splitLine(joined.String())
		if key == "" && value == "" {
			continue
		}
		e := entry{key: key, value: value, where: where, assigned: strings.TrimRight(joined.String(), blanks) != key}
		if !literal {
			var keyErr, valueErr error
			e.key, keyErr = unescape(key)
			e.value, valueErr = unescape(value)
			if err := errors.Join(keyErr, valueErr); err != nil {
				return nil, fmt.Errorf(`%s: \u needs four hex digits after it: write \\ for a plain backslash`, where)
			}
			e.escaped = e.value != value
		}
		e.value = strings.TrimSpace(e.value) // as Kafka's clients do
		entries = append(entries, e)
	}
	return entries, nil
}

// cutContinuation removes a line's last backslash unless it is escaped. Unlike
// Java it overlooks blanks after it, which nobody can see and nobody means.
func cutContinuation(line string) (rest string, found bool) {
	trimmed := strings.TrimRight(line, blanks)
	if (len(trimmed)-len(strings.TrimRight(trimmed, `\`)))%2 == 0 {
		return line, false
	}
	return trimmed[:len(trimmed)-1], true
}

// splitLine cuts at the first '=', ':' or blank that is not escaped.
func splitLine(line string) (key, value string) {
	escaped := false
	for i, r := range line {
		if !escaped && (r == '=' || r == ':' || strings.ContainsRune(blanks, r)) {
			value = strings.TrimLeft(line[i:], blanks)
			if value != "" && (value[0] == '=' || value[0] == ':') {
				value = strings.TrimLeft(value[1:], blanks)
			}
			return line[:i], value
		}
		escaped = !escaped && r == '\\'
	}
	return line, ""
}

func unescape(text string) (string, error) {
	if !strings.Contains(text, `\`) {
		return text, nil
	}
	// \u escapes are UTF-16 units, and two of them may make one character.
	units := make([]uint16, 0, len(text))
	runes := []rune(text)
	for i := 0; i < len(runes); i++ {
		r := runes[i]
		if r == '\\' && i+1 < len(runes) {
			i++
			r = runes[i]
			if r == 'u' {
				if i+4 >= len(runes) {
					return "", strconv.ErrSyntax
				}
				unit, err := strconv.ParseUint(string(runes[i+1:i+5]), 16, 16)
				if err != nil {
					return "", strconv.ErrSyntax
				}
				units = append(units, uint16(unit))
				i += 4
				continue
			}
			if n := strings.IndexRune("tnrf", r); n >= 0 {
				r = rune("\t\n\r\f"[n])
			}
		}
		units = utf16.AppendRune(units, r)
	}
	return string(utf16.Decode(units)), nil
}
