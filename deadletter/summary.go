package deadletter

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"
	"unicode"
)

const (
	wildcard = "*"
	// maxGroups and maxPatternBytes bound a summary's memory.
	maxGroups       = 1000
	maxPatternBytes = 300
)

// Summary counts letters by origin and error.
type Summary struct {
	Letters int64
	// Replayed is how many of them have been replayed.
	Replayed int64
	// Groups are sorted by size, largest first. There are at most 1,000.
	Groups []Group
	// Ungrouped is how many letters fell outside those 1,000 groups.
	Ungrouped int64
}

// Group is the letters of one origin topic and consumer group whose errors
// differ only in numbers and ids.
type Group struct {
	Topic, Group string
	// Error is the first line of their [Letter.Cause], with * where they may differ.
	Error string

	Letters, Replayed int64
	// First and Last are the earliest and latest time of failure.
	First, Last time.Time
}

// Summarize reads the letters that match and groups them.
func (q *Queue) Summarize(ctx context.Context, filter Filter) (Summary, error) {
	var t tally
	for l, err := range q.Letters(ctx, filter) {
		if err != nil {
			return Summary{}, err
		}
		t.add(l)
	}
	return t.summary(), nil
}

type groupKey struct{ topic, group, pattern string }

type tally struct {
	totals Summary
	groups map[groupKey]*Group
}

func (t *tally) add(l *Letter) {
	var replayed int64
	if l.Replayed {
		replayed = 1
	}
	t.totals.Letters++
	t.totals.Replayed += replayed

	line := firstLine(l.Cause())
	key := groupKey{l.Origin.Topic, l.Origin.Group, maskIDs(line)}
	g := t.groups[key]
	if g == nil {
		if len(t.groups) == maxGroups {
			t.totals.Ungrouped++
			return
		}
		if t.groups == nil {
			t.groups = map[groupKey]*Group{}
		}
		g = &Group{Topic: key.topic, Group: key.group, Error: strings.Clone(line), First: l.FailedAt, Last: l.FailedAt}
		t.groups[key] = g
	}
	if g.Error != line {
		g.Error = key.pattern
	}
	g.Letters++
	g.Replayed += replayed
	if l.FailedAt.Before(g.First) {
		g.First = l.FailedAt
	}
	if l.FailedAt.After(g.Last) {
		g.Last = l.FailedAt
	}
}

func (t *tally) summary() Summary {
	s := t.totals
	for _, g := range t.groups {
		s.Groups = append(s.Groups, *g)
	}
	slices.SortFunc(s.Groups, func(a, b Group) int {
		return cmp.Or(cmp.Compare(b.Letters, a.Letters), cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Group, b.Group), cmp.Compare(a.Error, b.Error))
	})
	return s
}

func firstLine(text string) string {
	text, _, _ = strings.Cut(strings.TrimSpace(text), "\n")
	if len(text) > maxPatternBytes {
		return strings.ToValidUTF8(text[:maxPatternBytes], "") + wildcard
	}
	return strings.TrimSpace(text)
}

// maskIDs replaces each word that has a digit in it, except a status code,
// which tells one kind of failure from another.
func maskIDs(text string) string {
	inWord := func(r rune) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) || r == '-' || r == '_' }
	var masked strings.Builder
	previous := ""
	for {
		start := strings.IndexFunc(text, inWord)
		if start < 0 {
			return masked.String() + text
		}
		masked.WriteString(text[:start])
		text = text[start:]
		end := strings.IndexFunc(text, func(r rune) bool { return !inWord(r) })
		if end < 0 {
			end = len(text)
		}
		word := text[:end]
		if strings.ContainsFunc(word, unicode.IsDigit) && !isStatus(previous, word) {
			masked.WriteString(wildcard)
		} else {
			masked.WriteString(word)
		}
		previous, text = word, text[end:]
	}
}

func isStatus(previous, word string) bool {
	return len(word) <= 5 && slices.ContainsFunc([]string{"http", "status", "code", "exit", "answered", "returned", "sqlstate"},
		func(name string) bool { return strings.EqualFold(previous, name) })
}
