package console

import (
	"strconv"
	"strings"

	"github.com/spout/spout/offsets"
)

// number spells n with thousands separators, and an unknown one as a dash.
func number(n int64) string {
	if n == offsets.None {
		return "–"
	}
	text := strconv.FormatInt(n, 10)
	for i := len(text) - 3; i > 0 && text[i-1] != '-'; i -= 3 {
		text = text[:i] + "," + text[i:]
	}
	return text
}

func count(n int64, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return number(n) + " " + noun
}

// groupArgument names a group in a command, even one that looks like a flag.
func groupArgument(group string) string {
	if strings.HasPrefix(group, "-") {
		return "--group=" + group
	}
	return group
}
