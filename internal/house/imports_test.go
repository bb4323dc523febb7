package house

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

// dependencies returns the packages outside the standard library that patterns pull in.
func dependencies(t *testing.T, patterns ...string) []string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "go", append([]string{"list", "-deps", "-f", "{{if not .Standard}}{{.ImportPath}}{{end}}"}, patterns...)...)
	cmd.Dir = Root
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%v: %v", cmd, err)
	}
	return strings.Fields(string(out))
}

const module = "github.com/spout/spout"

func TestRootPackagePullsInOnlyFranzGo(t *testing.T) {
	// franz-go's own dependencies are its compression libraries.
	allowed := dependencies(t, "github.com/twmb/franz-go/pkg/kgo", "github.com/twmb/franz-go/pkg/kadm")
	for _, path := range dependencies(t, ".") {
		ours := path == module || strings.HasPrefix(path, module+"/")
		if !ours && !slices.Contains(allowed, path) && !strings.HasPrefix(path, "golang.org/x/") && !strings.HasPrefix(path, "github.com/twmb/franz-go/") {
			t.Errorf("the root package pulls in %s", path)
		}
	}
}

func TestCoreKnowsNothingOfKafka(t *testing.T) {
	for _, path := range dependencies(t, "./internal/schedule") {
		if !strings.HasPrefix(path, module+"/internal/") {
			t.Errorf("the core pulls in %s", path)
		}
	}
}
