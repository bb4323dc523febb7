package cmdutil

import (
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/spout/spout/internal/timeparse"
)

const maxPartitions = 100_000

// ParseTime reads the value of a flag as a time, and says which zone it used if the text names none.
func (a *App) ParseTime(flag, text string) (time.Time, error) {
	t, err := timeparse.Parse(text)
	if note := t.Note(); note != "" {
		a.Notef("--%s: %s", flag, note)
	}
	return t.Time, err
}

// ParsePartitions reads --partition, a string slice such as 0,2,5-7. It gives nil if the flag is absent.
func ParsePartitions(flags *pflag.FlagSet) ([]int32, error) {
	specs, _ := flags.GetStringSlice("partition")
	if len(specs) == 0 && flags.Changed("partition") {
		return nil, Usagef("--partition is empty: give a value or leave it out")
	}
	var partitions []int32
	for _, spec := range specs {
		low, high, isRange := strings.Cut(strings.TrimSpace(spec), "-")
		if !isRange {
			high = low
		}
		first, firstErr := strconv.ParseInt(low, 10, 32)
		last, lastErr := strconv.ParseInt(high, 10, 32)
		if firstErr != nil || lastErr != nil || last < first {
			return nil, Usagef("--partition %q is not a partition or a range, such as 2 or 5-7", spec)
		}
		if int64(len(partitions))+last-first >= maxPartitions {
			return nil, Usagef("--partition takes at most %d partitions", maxPartitions)
		}
		for p := first; p <= last; p++ {
			partitions = append(partitions, int32(p))
		}
	}
	return partitions, nil
}
