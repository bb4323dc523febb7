package house

import (
	"path"
	"regexp"
	"strings"
	"testing"
)

// declared returns the first group of each match in the product's source, after its package.
func declared(t *testing.T, pattern string) (names []string) {
	t.Helper()
	declaration := regexp.MustCompile(pattern)
	notOurs := regexp.MustCompile(`^(bench|integration|examples)/|_test\.go$|^internal/(behavior|schemasamples|sagatest)/`)
	for file, source := range Files(t, ".go") {
		if notOurs.MatchString(file) {
			continue
		}
		for _, match := range declaration.FindAllStringSubmatch(source, -1) {
			names = append(names, strings.TrimPrefix(path.Dir(file), "internal/")+" "+match[1])
		}
	}
	return names
}

// apidiff does not see tags, and most of the commands' output is of unexported types.
func TestJSONFieldsStay(t *testing.T) {
	Frozen(t, "json.txt", declared(t, "`json:\"([^\",-][^\",]*)"))
}

func TestRoutesStay(t *testing.T) {
	Frozen(t, "routes.txt", declared(t, `"((?:GET|POST|PUT|DELETE) /[^"]*)"`))
}
