package cmdutil

import (
	"bytes"
	"encoding/json"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"
)

func TestSafeEscapesWhatDrivesATerminal(t *testing.T) {
	for text, want := range map[string]string{
		`plain C:\dir Zoë 👩‍💻 �`: `plain C:\dir Zoë 👩‍💻 �`,
		"\x1b]0;title\a\x7f":     `\x1b]0;title\x07\x7f`,
		"a\r\n\tb":               `a\r\n\tb`,
		"\u009b31m \x9b31m":      `\u009b31m \x9b31m`,
		"\u202egpj\u2066\u2028":  `\u202egpj\u2066\u2028`,
	} {
		if got := Safe(text); got != want {
			t.Errorf("Safe(%q) = %s, want %s", text, got, want)
		}
	}
	if got := Preview([]byte("é\x1bxyz"), 3); got != `é\x1bx…` {
		t.Errorf("Preview = %s", got)
	}
}

func FuzzOutputIsInert(f *testing.F) {
	f.Add("\x1b[2J\u009b\x7f\u202e\xff'\\!\n")
	f.Add("\x7f")
	f.Fuzz(func(t *testing.T, text string) {
		var doc, table, log bytes.Buffer
		_ = WriteJSONLine(&doc, text)
		rows := NewTable(&table)
		rows.Row(text)
		_ = rows.Flush()
		NewApp(nil, io.Discard, &log).Log.Warn(text, "key", text)
		for _, out := range []string{Safe(text), ShellQuote(text), doc.String(), table.String(), log.String()} {
			if out = strings.TrimSuffix(out, "\n"); !utf8.ValidString(out) || strings.ContainsFunc(out, isUnsafe) {
				t.Errorf("%q came out as %q", text, out)
			}
		}
		var back string
		if err := json.Unmarshal(doc.Bytes(), &back); err != nil || (utf8.ValidString(text) && back != text) {
			t.Errorf("JSON %s reads back as %q, %v", &doc, back, err)
		}
	})
}

func TestPrintedCommandsAreQuotedAndKeepSecrets(t *testing.T) {
	app := &App{Brokers: []string{"a:1", "b:2"}, ConfigFile: "my client.properties", Overrides: []string{"sasl.password=hunter2", "client.id=me"}}
	got := app.CommandLine("why", "it's $(x)", "", "a\x1b'", "~", "*")
	want := `spout why 'it'\''s $(x)' '' $'a\033\047' '~' '*' --brokers a:1,b:2 --config 'my client.properties' -X sasl.password=... -X client.id=me`
	if got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestTableAlignsWideCharacters(t *testing.T) {
	var out bytes.Buffer
	table := NewTable(&out, "KEY", "N")
	table.Row("日本語", 1)
	table.Row("", 22)
	if err := table.Flush(); err != nil || out.String() != "KEY     N\n日本語  1\n-       22\n" {
		t.Errorf("%q, %v", &out, err)
	}
}

func TestCount(t *testing.T) {
	for n, want := range map[int]string{0: "0 keys", 1: "1 key", 999: "999 keys", 1234567: "1,234,567 keys", -100: "-100 keys"} {
		if got := Count(n, "key"); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestByteSize(t *testing.T) {
	for text, want := range map[string]ByteSize{"64MiB": 64 << 20, "64 m": 64 << 20, "1.5gib": 3 << 29, "2MB": 2e6, "100": 100} {
		var got ByteSize
		if err := got.Set(text); err != nil || got != want {
			t.Errorf("%q: %d, %v", text, got, err)
		}
	}
	for _, text := range []string{"", "MiB", "-1", "1,5GB", "1.5", "64 megs", "9999999TiB"} {
		if new(ByteSize).Set(text) == nil {
			t.Errorf("%q was accepted", text)
		}
	}
}

func FuzzByteSize(f *testing.F) {
	f.Add("1.5GiB")
	f.Fuzz(func(t *testing.T, text string) {
		var size, back ByteSize
		if size.Set(text) == nil && (size < 0 || back.Set(size.String()) != nil || back != size) {
			t.Errorf("%q is %d, which prints as %s", text, size, size)
		}
	})
}

func TestProgressIsSparseOffATerminal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var stderr bytes.Buffer
		stop := NewApp(nil, io.Discard, &stderr).Progress(func() string { return "busy\x1b" })
		time.Sleep(2*sparseInterval + time.Second)
		stop()
		stop()
		if got := stderr.String(); got != "busy\\x1b\nbusy\\x1b\n" {
			t.Errorf("%q", got)
		}
	})
}

func TestALogLineErasesTheLiveLine(t *testing.T) {
	var out bytes.Buffer
	w := &statusWriter{w: &out}
	w.show(fit("日本語", 5))
	_, _ = io.WriteString(w, "log\n")
	w.show("")
	if got := out.String(); got != eraseLine+"日本"+eraseLine+"log\n" {
		t.Errorf("%q", got)
	}
}

func TestPrintedCommandsHideTheValuesOfUnknownKeys(t *testing.T) {
	app := &App{Overrides: []string{"schema.registry.url=https://me:hunter2@registry", "SSL_CA_LOCATION=ca.pem"}}
	if got := app.CommandLine("why"); got != "spout why -X schema.registry.url=... -X SSL_CA_LOCATION=ca.pem" {
		t.Error(got)
	}
}

func TestPrintedCommandsDoNotDisplacePropertiesFromTheEnvironment(t *testing.T) {
	app, cmd := NewApp(nil, io.Discard, io.Discard), &cobra.Command{}
	app.AddCommonFlags(cmd)
	app.Getenv = func(name string) string {
		return map[string]string{"SPOUT_PROPERTY": "sasl.username=me\nsasl.password=hunter2"}[name]
	}
	err := app.ApplyEnv(cmd.PersistentFlags())
	if got := app.CommandLine("why"); err != nil || len(app.Overrides) != 2 || got != "spout why" {
		t.Errorf("%s, %v", got, err)
	}
}

func FuzzPartitionsAreBounded(f *testing.F) {
	f.Add("0,2,5-7")
	f.Add("0-2147483647")
	f.Fuzz(func(t *testing.T, text string) {
		flags := (&cobra.Command{}).Flags()
		flags.StringSlice("partition", nil, "")
		if flags.Set("partition", text) != nil {
			return
		}
		if partitions, err := ParsePartitions(flags); err == nil && (len(partitions) == 0 || len(partitions) > maxPartitions || slices.Min(partitions) < 0) {
			t.Errorf("%q gave %d partitions", text, len(partitions))
		}
	})
}
