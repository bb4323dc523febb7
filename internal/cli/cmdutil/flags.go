package cmdutil

import (
	"errors"
	"fmt"
	"log/slog"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/spout/spout/internal/letter"
)

// ByteSize is a flag value such as 64MiB. KB, MB and GB are powers of 1000;
// KiB, MiB, GiB and the bare letters K, M and G are powers of 1024.
type ByteSize int64

var byteUnits = map[string]float64{
	"": 1, "b": 1,
	"kb": 1e3, "mb": 1e6, "gb": 1e9, "tb": 1e12,
	"k": 1 << 10, "m": 1 << 20, "g": 1 << 30, "t": 1 << 40,
	"ki": 1 << 10, "mi": 1 << 20, "gi": 1 << 30, "ti": 1 << 40,
	"kib": 1 << 10, "mib": 1 << 20, "gib": 1 << 30, "tib": 1 << 40,
}

// Set implements pflag.Value.
func (s *ByteSize) Set(text string) error {
	text = strings.ToLower(strings.TrimSpace(text))
	suffix := strings.TrimLeft(text, "0123456789.")
	number, err := strconv.ParseFloat(text[:len(text)-len(suffix)], 64)
	unit, known := byteUnits[strings.TrimSpace(suffix)]
	if err != nil || !known || (unit == 1 && number != math.Trunc(number)) {
		return errors.New("want a size such as 512KiB, 64MiB or 1GB")
	}
	if number*unit > 1<<50 {
		return errors.New("the largest size is 1024TiB")
	}
	*s = ByteSize(number * unit)
	return nil
}

// Type implements pflag.Value.
func (*ByteSize) Type() string { return "size" }

// String gives the exact size, in the largest unit that divides it.
func (s ByteSize) String() string {
	if s == 0 {
		return "0"
	}
	unit := 0
	units := []string{"B", "KiB", "MiB", "GiB", "TiB"}
	for ; s%1024 == 0 && unit < len(units)-1; unit++ {
		s /= 1024
	}
	return strconv.FormatInt(int64(s), 10) + units[unit]
}

// EnumVar adds a flag that takes one of the choices, in any letter case, and
// completes them. The default is what target holds.
func EnumVar(cmd *cobra.Command, target *string, name, usage string, choices ...string) {
	cmd.Flags().Var(&enum{target, choices}, name, usage+": "+strings.Join(choices, ", "))
	_ = cmd.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(choices, cobra.ShellCompDirectiveNoFileComp)) // the flag exists
}

type enum struct {
	target  *string
	choices []string
}

func (e *enum) Type() string   { return "string" }
func (e *enum) String() string { return *e.target }

func (e *enum) Set(text string) error {
	i := slices.IndexFunc(e.choices, func(choice string) bool { return strings.EqualFold(choice, text) })
	if i < 0 {
		return fmt.Errorf("want one of %s", strings.Join(e.choices, ", "))
	}
	*e.target = e.choices[i]
	return nil
}

type topicName string

func (*topicName) Type() string     { return "topic" }
func (t *topicName) String() string { return string(*t) }

// Set takes an empty name as none, which lets a command line cancel the variable.
func (t *topicName) Set(text string) error {
	if *t = topicName(text); text == "" {
		return nil
	}
	return letter.CheckTopic(text)
}

type logLevel struct{ slog.LevelVar }

func (*logLevel) Type() string     { return "level" }
func (l *logLevel) String() string { return strings.ToLower(l.Level().String()) }

func (l *logLevel) Set(text string) error {
	if l.UnmarshalText([]byte(text)) != nil {
		return errors.New("want one of debug, info, warn, error")
	}
	return nil
}
