package main

import (
	"context"
	"regexp"
	"strings"
	"testing"
	"time"
)

func TestEachOrderEndsAsItShould(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	var out strings.Builder
	if err := run(ctx, &out); err != nil {
		t.Fatalf("%v, after:\n%s", err, &out)
	}
	const shipped = "reserve charge ship thank"
	for customer, want := range map[string]string{"ada": shipped, "bob": shipped, "cyd": shipped, "dee": "reserve charge remind release"} {
		var commands []string
		for _, line := range regexp.MustCompile(`(?m)^`+customer+`: (\w+)$`).FindAllStringSubmatch(out.String(), -1) {
			commands = append(commands, line[1])
		}
		if got := strings.Join(commands, " "); got != want {
			t.Errorf("%s: got %q, want %q", customer, got, want)
		}
	}
	const summary = `
ada pays when asked: shipped, 1200 paid
bob pays before the order exists: shipped, 1200 paid
cyd pays in halves, and each message comes twice: shipped, 1200 paid
dee never pays: cancelled, 0 paid
`
	if !strings.HasSuffix(out.String(), summary) {
		t.Errorf("got:\n%s\nwant it to end with:%s", &out, summary)
	}
}
