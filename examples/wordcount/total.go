package main

import (
	"bufio"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/spout/spout"
)

// total adds up all that any process has saved.
func total(ctx context.Context, cfg spout.Config) (tally, error) {
	sums := tally{}
	cfg.Group, cfg.Topics, cfg.Concurrency = cfg.Group+"-total-"+rand.Text(), []string{topic("counts")}, 1
	reader, err := spout.New(cfg, spout.HandlerFunc(func(_ context.Context, r *spout.Record) error {
		n, err := strconv.Atoi(string(r.Value))
		sums[string(r.Key)] += n
		return err
	}))
	if err != nil {
		return nil, err
	}
	return sums, reader.Run(ctx)
}

// print writes what uniq -c would, but quotes a word that could command a terminal.
func (t tally) print(out io.Writer) error {
	terminal, lines := isTerminal(out), bufio.NewWriter(out)
	for _, word := range slices.Sorted(maps.Keys(t)) {
		n := t[word]
		if terminal && (strings.ContainsFunc(word, unicode.IsControl) || !utf8.ValidString(word)) {
			word = strconv.Quote(word)
		}
		fmt.Fprintf(lines, "%7d %s\n", n, word)
	}
	return lines.Flush()
}

func isTerminal(out io.Writer) bool {
	file, ok := out.(*os.File)
	if !ok {
		return false
	}
	info, err := file.Stat()
	return err == nil && info.Mode()&os.ModeCharDevice != 0
}
