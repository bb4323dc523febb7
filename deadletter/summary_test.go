package deadletter

import (
	"strings"
	"testing"
)

func groupsOf(causes ...string) Summary {
	var t tally
	for _, cause := range causes {
		t.add(&Letter{Format: FormatSpout, Error: cause})
	}
	return t.summary()
}

func TestErrorsGroupAcrossIDsButNotStatusCodes(t *testing.T) {
	s := groupsOf(
		"HTTP 500 for order 17", "HTTP 500 for order 18", "HTTP 500 for order 18\nat line 3",
		"HTTP 422 for order 19", "HTTP 422 for order 19",
		"no user 3f2a-bc-99", "no user 0e41-aa-ff",
	)
	var got []string
	for _, g := range s.Groups {
		got = append(got, g.Error)
	}
	if want := "HTTP 500 for order *|HTTP 422 for order 19|no user *"; strings.Join(got, "|") != want {
		t.Errorf("got %q", got)
	}
}

func TestGroupsAreBounded(t *testing.T) {
	var causes []string
	for i := range maxGroups + 5 {
		causes = append(causes, string(rune('一'+i)))
	}
	if s := groupsOf(causes...); len(s.Groups) != maxGroups || s.Ungrouped != 5 || s.Letters != maxGroups+5 {
		t.Errorf("got %d groups, %d ungrouped, %d letters", len(s.Groups), s.Ungrouped, s.Letters)
	}
}

func FuzzAGroupsErrorFindsItsLetters(f *testing.F) {
	f.Add(" order 17: İ*\r\nat x")
	f.Add(strings.Repeat("é1 ", 200))
	f.Fuzz(func(t *testing.T, text string) {
		text = strings.ToValidUTF8(text, "?")
		for _, pattern := range []string{firstLine(text), maskIDs(firstLine(text))} {
			if !(Filter{Error: pattern}).compile()(&Letter{Format: FormatSpout, Error: text}) {
				t.Errorf("%q does not match %q", pattern, text)
			}
		}
	})
}
