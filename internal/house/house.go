// Package house makes tests of the rules for the repository as a whole: what
// may be imported, what may not change, and that the manual is true.
package house

import (
	"io/fs"
	"os"
	"regexp"
	"strings"
	"testing"
)

// Root is the repository's folder, as seen by a test of a package directly under internal.
const Root = "../.."

// Files returns the content of each file whose name ends so, by its slashed path from the root.
func Files(t testing.TB, suffix string) map[string]string {
	t.Helper()
	root, files := os.DirFS(Root), map[string]string{}
	err := fs.WalkDir(root, ".", func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && (entry.Name() == ".git" || entry.Name() == "testdata"):
			return fs.SkipDir
		case !entry.IsDir() && strings.HasSuffix(path, suffix):
			content, err := fs.ReadFile(root, path)
			files[path] = strings.ReplaceAll(string(content), "\r\n", "\n")
			return err
		}
		return nil
	})
	if err != nil || len(files) == 0 {
		t.Fatalf("found %d files that end in %s: %v", len(files), suffix, err)
	}
	return files
}

var fenced = regexp.MustCompile("(?ms)^```(\\w*)\n(.*?)^```$")

// Blocks returns a Markdown page's fenced code in one language.
func Blocks(page, language string) (blocks []string) {
	for _, match := range fenced.FindAllStringSubmatch(page, -1) {
		if match[1] == language {
			blocks = append(blocks, match[2])
		}
	}
	return blocks
}
