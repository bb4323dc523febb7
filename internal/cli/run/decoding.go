package run

import (
	"github.com/spf13/pflag"

	"github.com/spout/spout/internal/cli/decoding"
)

// addDecodingFlags binds its flags to the environment itself, so it comes after the others are bound.
func addDecodingFlags(set *pflag.FlagSet) *decoding.Flags {
	var flags decoding.Flags
	flags.Add(set)
	flags.AddFilters()
	flags.BindEnv()
	return &flags
}
