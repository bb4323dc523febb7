package timeparse

import (
	"strings"
	"testing"
	"time"
)

var now = time.Date(2024, 2, 1, 12, 0, 0, 0, time.UTC)

var spellings = []struct {
	text, want string
	assumedUTC bool
}{
	{"2024-01-31T09:30:00Z", "2024-01-31T09:30:00Z", false},
	{"2024-01-31t09:30:00.5z", "2024-01-31T09:30:00.5Z", false},
	{"2024-01-31T09:30:00.000", "2024-01-31T09:30:00Z", true},
	{"2024-01-31T09:30:00.000+0230", "2024-01-31T07:00:00Z", false},
	{"2024-01-31T09:30:00.000-05", "2024-01-31T14:30:00Z", false},
	{" 2024-01-31  09:30:00,250 ", "2024-01-31T09:30:00.25Z", true},
	{"2024-01-31 09:30:00 +0100 CET", "2024-01-31T08:30:00Z", false},
	{"2024/1/31 9:30 UTC", "2024-01-31T09:30:00Z", false},
	{"2024-01-31 12:05 am", "2024-01-31T00:05:00Z", true},
	{"2024-01-31 12:05PM GMT+2", "2024-01-31T10:05:00Z", false},
	{"2024-02-29", "2024-02-29T00:00:00Z", true},
	{"20240131T093000Z", "2024-01-31T09:30:00Z", false},
	{"Wed, 31 Jan 2024 09:30:00 GMT", "2024-01-31T09:30:00Z", false},
	{"January 31, 2024", "2024-01-31T00:00:00Z", true},
	{"1706693400", "2024-01-31T09:30:00Z", false},
	{"1706693400123", "2024-01-31T09:30:00.123Z", false},
	{"@1706693400123", "2024-01-31T09:30:00.123Z", false},
	{"now", "2024-02-01T12:00:00Z", false},
	{"2h 30m ago", "2024-02-01T09:30:00Z", false},
	{"now-1d12h", "2024-01-31T00:00:00Z", false},
	{"-90s", "2024-02-01T11:58:30Z", false},
}

func TestSpellings(t *testing.T) {
	for _, s := range spellings {
		got, err := ParseAt(s.text, now)
		if err != nil || got.UTC().Format(time.RFC3339Nano) != s.want || strings.Contains(got.Note(), "UTC") != s.assumedUTC {
			t.Errorf("%q: %v, note %q, %v; want %s", s.text, got.UTC(), got.Note(), err, s.want)
		}
	}
}

func TestRefusalsNameTheFix(t *testing.T) {
	for text, want := range map[string]string{
		"01/02/2024":             "write the year first",
		"1.2.24 10:00":           "write the year first",
		"2024-01-31 09:30 CST":   "offset like +02:00",
		"2024-01-31T09:30+25:00": "offset like +02:00",
		"2023-02-29":             "no such date",
		"2024-31-01":             "year, month, day",
		"2024-01-31T24:00":       "no such time",
		"2024-01-31 13:00 pm":    "no such time",
		"20240131":               "write a date like",
		"1969-12-31":             "before 1970",
		"1d2 ago":                "like '90s ago'",
		"":                       "write it like",
		strings.Repeat("9", 101): "at most 100",
	} {
		if got, err := ParseAt(text, now); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: %v, %v; want an error with %q", text, got, err, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, s := range spellings {
		f.Add(s.text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		got, err := ParseAt(text, now)
		if err != nil {
			return
		}
		if again, err := ParseAt(got.Format(time.RFC3339Nano), now); err != nil || !again.Equal(got.Time) {
			t.Errorf("%q is %v, which reads back as %v, %v", text, got, again, err)
		}
		if strict, err := time.Parse(time.RFC3339, text); err == nil && !strict.Equal(got.Time) {
			t.Errorf("%q is %v, but %v in RFC 3339", text, got, strict)
		}
	})
}
