package house

import (
	"flag"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

var record = flag.Bool("record", false, "add what is new to the lists in api/")

// Frozen fails the test if a line of the list api/name is not among the current
// ones, or the other way round. With -record it adds lines; it never removes one.
func Frozen(t testing.TB, name string, current []string) {
	t.Helper()
	path := filepath.Join(Root, "api", name)
	content, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	released := strings.FieldsFunc(string(content), func(r rune) bool { return r == '\n' || r == '\r' })
	for _, line := range released {
		if !slices.Contains(current, line) {
			t.Errorf("api/%s: %q is gone, which breaks programs that use it", name, line)
		}
	}
	for _, line := range current {
		if !*record && !slices.Contains(released, line) {
			t.Errorf("api/%s: %q is new; if it is meant to stay for good, run scripts/api record", name, line)
		}
	}
	if *record {
		all := slices.Compact(slices.Sorted(slices.Values(append(released, current...))))
		if err := os.WriteFile(path, []byte(strings.Join(all, "\n")+"\n"), 0o644); err != nil {
			t.Fatal(err)
		}
	}
}
