// Package timeparse reads the TIME arguments of the command line.
package timeparse

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
)

const (
	maxLength = 100
	example   = "2024-01-31T09:30:00Z"
)

// Time is a parsed instant.
type Time struct {
	time.Time
	// AssumedUTC is set if the text named no zone. Tell the user: see Note.
	AssumedUTC bool
}

// Note returns a line that says which zone was used, or "" if the text named one.
func (t Time) Note() string {
	if !t.AssumedUTC {
		return ""
	}
	return "the time has no zone, so it was read as UTC: " + t.UTC().Format(time.RFC3339Nano)
}

var (
	digits    = regexp.MustCompile(`^\d+$`)
	yearFirst = regexp.MustCompile(`^(\d{4})[-/.](\d\d?)[-/.](\d\d?)(?:[t_ ](.+))?$`)
	compact   = regexp.MustCompile(`^(\d{4})(\d\d)(\d\d)t(\d\d)(\d\d)(\d\d)(.*)$`)
	yearLast  = regexp.MustCompile(`^\d\d?[-/.]\d\d?[-/.]\d{2,4}\b`)
	dayMonth  = regexp.MustCompile(`^(?:[a-z]{3,9},? )?(\d\d?)[ -]([a-z]{3,9})[ -](\d{4})(?:,? (.+))?$`)
	monthDay  = regexp.MustCompile(`^(?:[a-z]{3,9},? )?([a-z]{3,9}) (\d\d?),? (\d{4})(?:,? (.+))?$`)
	clock     = regexp.MustCompile(`^(\d\d?):(\d\d)(?::(\d\d)(?:[.,](\d{1,9}))?)?(?: ?([ap]m))? ?(.*)$`)
	zone      = regexp.MustCompile(`^(?:utc|gmt)?([+-])(\d\d?)(?::?(\d\d))?(?: [a-z]{3,5})?$`)
	relative  = regexp.MustCompile(`^(?:now ?- ?(.+)|-(.+)|(.+) ago)$`)
	days      = regexp.MustCompile(`^(\d{1,5})d(.*)$`)
)

// Parse is ParseAt the present time.
func Parse(text string) (Time, error) { return ParseAt(text, time.Now()) }

// ParseAt reads RFC 3339 and its common variants (a space for the T, no seconds,
// no zone, a date alone, a month's name), Unix time in seconds (10 digits) or
// milliseconds (12 or 13) with or without an @, "now", and a time before now such
// as "2h ago" or "now-7d". No zone means UTC. Spellings with two readings, such
// as 01/02/2024 or the zone CST, are refused, as are times before 1970, which
// Kafka cannot seek to.
func ParseAt(text string, now time.Time) (Time, error) {
	if len(text) > maxLength {
		return Time{}, fmt.Errorf("a time has at most %d characters: write it like %s", maxLength, example)
	}
	t, err := parse(strings.ToLower(strings.Join(strings.Fields(text), " ")), now)
	if err == nil && t.Before(time.Unix(0, 0)) {
		err = errors.New("Kafka has no times before 1970") //nolint:staticcheck // a proper noun
	}
	if err != nil {
		return Time{}, fmt.Errorf("time %q: %w", text, err)
	}
	return t, nil
}

func parse(text string, now time.Time) (Time, error) {
	if text == "now" {
		return Time{Time: now}, nil
	}
	if number := strings.TrimPrefix(text, "@"); digits.MatchString(number) {
		return epoch(number)
	}
	if m := yearFirst.FindStringSubmatch(text); m != nil {
		return date(number(m[1]), number(m[2]), number(m[3]), m[4])
	}
	if m := compact.FindStringSubmatch(text); m != nil {
		return date(number(m[1]), number(m[2]), number(m[3]), m[4]+":"+m[5]+":"+m[6]+m[7])
	}
	if m := dayMonth.FindStringSubmatch(text); m != nil {
		return date(number(m[3]), monthNamed(m[2]), number(m[1]), m[4])
	}
	if m := monthDay.FindStringSubmatch(text); m != nil {
		return date(number(m[3]), monthNamed(m[1]), number(m[2]), m[4])
	}
	if m := relative.FindStringSubmatch(text); m != nil {
		ago, err := duration(strings.ReplaceAll(m[1]+m[2]+m[3], " ", ""))
		return Time{Time: now.Add(-ago)}, err
	}
	if yearLast.MatchString(text) {
		return Time{}, errors.New("the order of day and month is ambiguous: write the year first, like 2024-01-31")
	}
	return Time{}, errors.New("write it like " + example + ", 2024-01-31, '2h ago' or Unix milliseconds")
}

func epoch(text string) (Time, error) {
	n, _ := strconv.ParseInt(text, 10, 64) // the lengths accepted below cannot overflow
	switch {
	case len(text) == 10:
		return Time{Time: time.Unix(n, 0).UTC()}, nil
	case len(text) == 12, len(text) == 13, text == "0":
		return Time{Time: time.UnixMilli(n).UTC()}, nil
	}
	return Time{}, errors.New("a number must be Unix seconds (10 digits) or milliseconds (13): write a date like 2024-01-31")
}

func duration(text string) (time.Duration, error) {
	var whole time.Duration
	if m := days.FindStringSubmatch(text); m != nil {
		whole, text = time.Duration(number(m[1]))*24*time.Hour, "0s"+m[2]
	}
	rest, err := time.ParseDuration(text)
	if err != nil || rest < 0 || whole+rest < 0 || text == "0" {
		return 0, errors.New("write a time before now like '90s ago', '2h30m ago' or now-7d")
	}
	return whole + rest, nil
}

func date(year, month, day int, timeOfDay string) (Time, error) {
	if month < 1 || month > 12 || time.Date(year, time.Month(month), day, 0, 0, 0, 0, time.UTC).Day() != day {
		return Time{}, errors.New("there is no such date: the order is year, month, day")
	}
	if timeOfDay == "" {
		timeOfDay = "0:00"
	}
	m := clock.FindStringSubmatch(timeOfDay)
	if m == nil {
		return Time{}, errors.New("write the time of day like 09:30 or 09:30:00.250")
	}
	hour, minute, second, half := number(m[1]), number(m[2]), number(m[3]), m[5]
	if hour > 23 || minute > 59 || second > 59 || (half != "" && (hour < 1 || hour > 12)) {
		return Time{}, errors.New("there is no such time of day")
	}
	if half != "" {
		hour %= 12
	}
	if half == "pm" {
		hour += 12
	}
	location, err := zoneNamed(m[6])
	if err != nil {
		return Time{}, err
	}
	nanos := number((m[4] + "000000000")[:9])
	return Time{
		Time:       time.Date(year, time.Month(month), day, hour, minute, second, nanos, location),
		AssumedUTC: m[6] == "",
	}, nil
}

func zoneNamed(text string) (*time.Location, error) {
	if text == "" || text == "z" || text == "utc" || text == "gmt" {
		return time.UTC, nil
	}
	m := zone.FindStringSubmatch(text)
	if m == nil || number(m[2]) > 18 || number(m[3]) > 59 {
		return nil, errors.New("write the zone as Z or as an offset like +02:00 (names such as CST are ambiguous)")
	}
	seconds := number(m[2])*3600 + number(m[3])*60
	if m[1] == "-" {
		seconds = -seconds
	}
	return time.FixedZone("", seconds), nil
}

// monthNamed returns 0 unless name starts a month's English name.
func monthNamed(name string) int {
	for month := time.January; month <= time.December; month++ {
		if strings.HasPrefix(strings.ToLower(month.String()), name) {
			return int(month)
		}
	}
	return 0
}

// number reads digits that a pattern has matched; none is 0.
func number(text string) int {
	n, _ := strconv.Atoi(text)
	return n
}
