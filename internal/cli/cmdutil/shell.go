package cmdutil

import (
	"fmt"
	"path"
	"slices"
	"strings"
)

// ShellQuote joins words into a command that a shell splits back into the same
// words, and that is safe to print. Control characters use $'...', which bash,
// zsh and ksh read.
func ShellQuote(words ...string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = quoteWord(word)
	}
	return strings.Join(quoted, " ")
}

func quoteWord(word string) string {
	const bare = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=.,:/@%"
	if word != "" && word[0] != '=' && strings.Trim(word, bare) == "" {
		return word
	}
	if Safe(word) == word {
		return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
	}
	var b strings.Builder
	for _, c := range []byte(word) {
		if c < ' ' || c > '~' || c == '\'' || c == '\\' || c == '!' {
			fmt.Fprintf(&b, `\%03o`, c)
		} else {
			b.WriteByte(c)
		}
	}
	return "$'" + b.String() + "'"
}

// CommandLine returns "spout ARGS" with this run's connection flags, quoted for
// the user to paste. The value of a -X that may be a secret is left for them to fill in.
func (a *App) CommandLine(args ...string) string {
	words := append([]string{"spout"}, args...)
	if len(a.Brokers) > 0 {
		words = append(words, "--brokers", HidePassword(strings.Join(a.Brokers, ",")))
	}
	if a.ConfigFile != "" {
		words = append(words, "--config", a.ConfigFile)
	}
	if a.OpsTopic != "" {
		words = append(words, "--ops-topic", a.OpsTopic)
	}
	if a.overridesFromEnv {
		// The variable applies again, and any -X would displace all of it.
		return ShellQuote(words...)
	}
	for _, override := range a.Overrides {
		if key, _, _ := strings.Cut(override, "="); mayBeSecret(key) {
			override = key + "=..."
		}
		words = append(words, "-X", override)
	}
	return ShellQuote(words...)
}

// mayBeSecret trusts only keys that it knows: another tool's setting can hold anything.
func mayBeSecret(key string) bool {
	key = strings.ReplaceAll(strings.ToLower(strings.TrimSpace(key)), "_", ".")
	return !slices.ContainsFunc(publicKeys, func(pattern string) bool {
		matched, _ := path.Match(pattern, key) // the patterns are well formed
		return matched
	})
}

// publicKeys are patterns for path.Match.
var publicKeys = []string{
	"bootstrap.servers", "metadata.broker.list", "client.id", "client.rack", "security.protocol", "sasl.mechanism*", "sasl.username",
	"*.location", "*.type", "ssl.*protocol*", "ssl.cipher.suites", "ssl.endpoint.identification.algorithm", "enable.*",
	"config.providers", "*.class", "group.*", "auto.offset.reset", "isolation.level", "*.strategy", "*.ms", "*.bytes", "*.records",
}
