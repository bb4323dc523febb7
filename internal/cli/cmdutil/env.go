package cmdutil

import (
	"slices"
	"strings"

	"github.com/spf13/pflag"
)

const envAnnotation = "spout-env"

// BindEnv lets the environment set the named flags, or with no names all that
// are in the set so far: --max-memory is SPOUT_MAX_MEMORY. The command line wins.
func BindEnv(flags *pflag.FlagSet, names ...string) {
	flags.VisitAll(func(f *pflag.Flag) {
		if len(names) > 0 && !slices.Contains(names, f.Name) {
			return
		}
		variable := "SPOUT_" + strings.ToUpper(strings.ReplaceAll(f.Name, "-", "_"))
		_ = flags.SetAnnotation(f.Name, envAnnotation, []string{variable}) // the flag exists
		f.Usage += " [$" + variable + "]"
	})
}

// ApplyEnv sets bound flags that the command line left alone. An empty variable
// counts as unset, and a repeatable flag takes one value per line.
func (a *App) ApplyEnv(flags *pflag.FlagSet) error {
	var failure error
	flags.VisitAll(func(f *pflag.Flag) {
		bound := f.Annotations[envAnnotation]
		if f.Changed || len(bound) == 0 || failure != nil {
			return
		}
		values := []string{a.Getenv(bound[0])}
		if _, repeatable := f.Value.(pflag.SliceValue); repeatable {
			values = strings.Split(values[0], "\n")
		}
		for _, value := range values {
			if value = strings.TrimSpace(value); value == "" {
				continue
			}
			if err := flags.Set(f.Name, value); err != nil {
				failure = Usagef("%s: %w", bound[0], err)
				return
			}
			a.overridesFromEnv = a.overridesFromEnv || f.Name == "property"
		}
	})
	return failure
}
