package connect

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// loginModule is the one entry of a sasl.jaas.config.
type loginModule struct {
	class   string
	options []entry
}

type jaasToken struct {
	text   string
	symbol bool // an unquoted '=' or ';'
}

var (
	jaasEquals    = jaasToken{"=", true}
	jaasSemicolon = jaasToken{";", true}
)

// parseJAAS reads `Class required name="value" ...;`. Its errors never repeat
// the text, which holds a password.
func parseJAAS(text string) (loginModule, error) {
	tokens, err := scanJAAS(text)
	if err != nil {
		return loginModule{}, err
	}
	if len(tokens) < 2 || tokens[0].symbol ||
		!slices.Contains([]string{"required", "requisite", "sufficient", "optional"}, strings.ToLower(tokens[1].text)) {
		return loginModule{}, errors.New(`must start with a login module and the word required, and each line but its last must end with \`)
	}
	module := loginModule{class: tokens[0].text}
	for tokens = tokens[2:]; len(tokens) > 0 && tokens[0] != jaasSemicolon; tokens = tokens[3:] {
		if len(tokens) < 3 || tokens[0].symbol || tokens[1] != jaasEquals || tokens[2].symbol {
			return loginModule{}, fmt.Errorf(`has an option (number %d) that is not of the form name="value"`, len(module.options)+1)
		}
		module.options = append(module.options, entry{key: tokens[0].text, value: tokens[2].text})
	}
	switch {
	case len(tokens) == 0:
		return loginModule{}, errors.New(`must end with a semicolon, and each line but its last with \`)
	case len(tokens) > 1:
		return loginModule{}, errors.New("must hold one login module, but goes on after the semicolon")
	}
	return module, nil
}

func scanJAAS(text string) ([]jaasToken, error) {
	var tokens []jaasToken
	for {
		text = strings.TrimSpace(text)
		switch {
		case text == "":
			return tokens, nil
		case strings.HasPrefix(text, "//"):
			_, text, _ = strings.Cut(text, "\n")
		case strings.HasPrefix(text, "/*"):
			_, text, _ = strings.Cut(text[2:], "*/")
		case text[0] == '=' || text[0] == ';':
			tokens, text = append(tokens, jaasToken{text[:1], true}), text[1:]
		case text[0] == '"' || text[0] == '\'':
			value, rest, ok := scanQuoted(text)
			if !ok {
				return nil, errors.New("has a quote that is not closed")
			}
			tokens, text = append(tokens, jaasToken{text: value}), rest
		default:
			end := strings.IndexAny(text, "=;\"' \t\r\n")
			if end < 0 {
				end = len(text)
			}
			if strings.ContainsAny(text[:end], "“”‘’") {
				return nil, errors.New(`has typographic quotes: type them as "`)
			}
			tokens, text = append(tokens, jaasToken{text: text[:end]}), text[end:]
		}
	}
}

// scanQuoted follows the escapes of java.io.StreamTokenizer, which Kafka uses.
func scanQuoted(text string) (value, rest string, ok bool) {
	var b strings.Builder
	isOctal := func(i int) bool { return i < len(text) && text[i] >= '0' && text[i] <= '7' }
	for i := 1; i < len(text); i++ {
		switch {
		case text[i] == text[0]:
			return b.String(), text[i+1:], true
		case text[i] != '\\' || i+1 == len(text):
			b.WriteByte(text[i])
		case isOctal(i + 1):
			var code rune
			for digits := 0; digits < 3 && isOctal(i+1) && code < 0o40; digits++ {
				i++
				code = code*8 + rune(text[i]-'0')
			}
			b.WriteRune(code)
		default:
			i++
			if n := strings.IndexByte("abfnrtv", text[i]); n >= 0 {
				b.WriteByte("\a\b\f\n\r\t\v"[n])
			} else {
				b.WriteByte(text[i])
			}
		}
	}
	return "", "", false
}
