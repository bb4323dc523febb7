package offsets_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/text/encoding/unicode"

	"github.com/spout/spout/integration/internal/harness"
)

func TestResetFilesAsPeopleSaveThem(t *testing.T) {
	k := newKafka(t)
	topic, group := k.Topic(t, 2), harness.Name(t)
	k.fill(t, topic, 0, 10)
	k.fill(t, topic, 1, 10)
	clean := fmt.Sprintf("%[1]s,0,3\n%[1]s,1,7\n", topic)
	crlf := strings.ReplaceAll(clean, "\n", "\r\n")
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(crlf)
	if err != nil {
		t.Fatal(err)
	}
	for name, text := range map[string]string{
		"BOM": "\ufeff" + clean, "CRLF": crlf, "UTF-16": utf16, "semicolons": strings.ReplaceAll(clean, ",", ";"),
		"header": "Topic,Partition,Offset\n" + clean, "blank lines": "\n" + strings.ReplaceAll(clean, "\n", "\n\n"),
	} {
		k.commit(t, group, topic, 5, 5)
		k.Spout(t, "groups", "reset", group, "--from-file", writeFile(t, text), "--execute")
		if got := k.committed(t, group, topic, 2); !slices.Equal(got, []int64{3, 7}) {
			t.Errorf("%s gave %v", name, got)
		}
	}

	k.commit(t, group, topic, 5, 5)
	for _, bad := range []string{topic + ",1,seven", topic + ",2,0", topic + "-absent,0,0"} {
		p := k.StartSpout(t, "groups", "reset", group, "--from-file", writeFile(t, clean+bad), "--execute")
		if code := p.Wait(t); code != 1 || !strings.Contains(p.Stderr(), "line 3") {
			t.Errorf("%s: exit %d: %s", bad, code, p.Stderr())
		}
	}
	if got := k.committed(t, group, topic, 2); !slices.Equal(got, []int64{5, 5}) {
		t.Errorf("a file with a bad line changed the offsets to %v", got)
	}
}

func TestTimeWithoutAZoneIsUTCWhereverItRuns(t *testing.T) {
	k := newKafka(t)
	t.Setenv("TZ", "Asia/Tokyo")
	base := time.Now().UTC().Add(-10 * time.Hour)
	topic, group := resetTopic(t, k, base), harness.Name(t)
	p := k.StartSpout(t, "groups", "reset", group, "--topic", topic, "--execute", "--to-datetime", base.Add(330*time.Minute).Format("2006-01-02 15:04"))
	p.Output(t)
	if got := k.committed(t, group, topic, 3); !slices.Equal(got, []int64{6, 4, 0}) || !strings.Contains(p.Stderr(), "read as UTC") {
		t.Errorf("moved to %v, and said: %s", got, p.Stderr())
	}

	paste(t, undoCommand(t, p.Stdout()))
	if p := k.StartSpout(t, "groups", "describe", group); p.Wait(t) != 1 {
		t.Errorf("the undo left the new group behind:\n%s", p.Stdout())
	}
}

func undoCommand(t *testing.T, output string) string {
	t.Helper()
	_, command, found := strings.Cut(output, "To undo: ")
	if !found {
		t.Fatalf("no undo command in:\n%s", output)
	}
	return command
}

func TestControlCharactersCannotDriveTheTerminal(t *testing.T) {
	k := newKafka(t)
	const hostile = "evil\x1b]0;title\a\r\u009b2J"
	topic, group := k.Topic(t, 1), harness.Name(t)+hostile
	k.produce(t, &kgo.Record{Topic: topic, Key: []byte(hostile), Value: []byte(hostile)})
	k.commit(t, group, topic, 0)
	for _, args := range [][]string{
		{"why", group}, {"groups", "describe", group}, {"offsets", "log", group}, {"offsets", "locate", group},
		{"kafka-consumer-groups", "--describe", "--group", group}, {"groups", "reset", group, "--all-topics", "--to-current", "--execute"},
	} {
		for _, format := range []string{"--json=false", "--json"} {
			harness.Eventually(t, "the group in the output", func() error {
				p := k.StartSpout(t, append(args, format)...)
				output := p.Output(t) + p.Stderr()
				if strings.ContainsAny(output, "\x1b\a\r\u009b") {
					t.Errorf("%q printed %q", args, output)
				}
				if !strings.Contains(output, "evil") {
					return fmt.Errorf("%q printed %q", args, output)
				}
				return nil
			})
		}
	}
	if output := k.Spout(t, "why", group); !strings.Contains(output, `evil\x1b]0;title`) || strings.Count(output, "evil") < 3 {
		t.Errorf("the key and the value are not shown:\n%s", output)
	}
	k.Spout(t, "groups", "delete", group, "--execute")
}

func TestWhyNamesAnOpenTransaction(t *testing.T) {
	k := newKafka(t)
	topic, group, id, ctx := k.Topic(t, 1), harness.Name(t), harness.Name(t), harness.Context(t)
	k.fill(t, topic, 0, 3)
	k.commit(t, group, topic, 3)
	producer := k.Client(t, kgo.TransactionalID(id), kgo.TransactionTimeout(5*time.Minute))
	if err := producer.BeginTransaction(); err != nil {
		t.Fatal(err)
	}
	if err := producer.ProduceSync(ctx, &kgo.Record{Topic: topic}).FirstErr(); err != nil {
		t.Fatal(err)
	}
	k.fill(t, topic, 0, 2)
	want := fmt.Sprintf("waits on an open transaction at offset 3 (transactional.id %q", id)
	if output := k.Spout(t, "why", group); !strings.Contains(output, want) {
		t.Errorf("no %s in:\n%s", want, output)
	}

	if err := producer.EndTransaction(ctx, kgo.TryAbort); err != nil {
		t.Fatal(err)
	}
	// The aborted record at 3 is not the first that waits.
	harness.Wait(t, "the backlog behind the transaction", func() bool {
		return strings.Contains(strings.Join(strings.Fields(k.Spout(t, "why", group)), " "), topic+":0 4 4 ")
	})
	k.commit(t, group, topic, 6)
	if output := k.Spout(t, "why", group); !strings.Contains(output, "its lag of 1 is transaction markers") {
		t.Errorf("with only the marker left:\n%s", output)
	}
}
