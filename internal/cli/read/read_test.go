package read

import (
	"bufio"
	"fmt"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/spout/spout/internal/cli/clitest"
	"github.com/spout/spout/internal/cli/decoding"
	"github.com/spout/spout/internal/cli/produce"
	"github.com/spout/spout/internal/embedded"
)

// setUp writes the values 0 to 5 to partition 1 of topic t, one a day from 2024-01-01.
func setUp(t *testing.T) (*clitest.CLI, *embedded.Broker) {
	cli := clitest.New(t, New, produce.New)
	broker := cli.StartBroker(embedded.Config{Topics: map[string]int32{"t": 3}})
	var input strings.Builder
	for i := range 6 {
		fmt.Fprintf(&input, `{"value":"%d","timestamp":"2024-01-0%dT00:00:00Z"}`+"\n", i, i+1)
	}
	if res := cli.Pipe(input.String(), "produce", "t", "-p", "1", "--keep-timestamp"); res.Code != 0 {
		t.Fatal(res.Stderr)
	}
	return cli, broker
}

func TestRanges(t *testing.T) {
	cli, _ := setUp(t)
	for flags, want := range map[string]string{
		"--until-end":                          "012345",
		"--max 2":                              "01",
		"--last 2":                             "45",
		"--last 2 --to 4":                      "23",
		"-p 1 --from 2 --to 4":                 "23",
		"-p 0,2 --until-end":                   "",
		"-p 0-1 --to 99":                       "012345",
		"--from LATEST --until-end":            "",
		"--from 2024-01-03 --to 2024-01-05":    "23",
		"--from @1704412800000 --until-end":    "45",
		"--from 2024-01-05T01:00+02 --to now ": "45",
	} {
		got := cli.OK(append([]string{"read", "t", "--format", "raw"}, strings.Fields(flags)...)...)
		if strings.ReplaceAll(got, "\n", "") != want {
			t.Errorf("%s: %q, want %s", flags, got, want)
		}
	}
	if res := cli.Run("read", "t", "--to", "2024-01-02"); !strings.Contains(res.Stderr, "read as UTC: 2024-01-02T00:00:00Z") {
		t.Errorf("a time with no zone: %+v", res)
	}
}

func TestFollowingPrintsAtOnceAndStopsCleanly(t *testing.T) {
	cli, _ := setUp(t)
	following := cli.Start(nil, "read", "t", "--last", "1", "--follow", "--format", "raw")
	following.Await("5\n")
	cli.Pipe("new\n", "produce", "t")
	following.Await("new\n")
	if res := following.Stop(); res.Code != 0 || res.Stdout != "5\nnew\n" {
		t.Errorf("%+v", res)
	}
}

func TestRecordDataCannotDriveTheTerminal(t *testing.T) {
	cli, _ := setUp(t)
	cli.Pipe(`{"key":"\u001b[2J","value":"\u009b\u202e\n","headers":[{"key":"\u0007","value_base64":"mw=="}],"timestamp":"2024-01-01T00:00:00Z"}
{"key":"","value":null,"timestamp":"2024-01-01T00:00:00Z"}`, "produce", "t", "-p", "0", "--keep-timestamp")
	want := `0:0  2024-01-01T00:00:00.000Z  \x1b[2J  \u009b\u202e\n  [\x07=\x9b]
0:1  2024-01-01T00:00:00.000Z  (empty)  (null)
`
	if got := cli.OK("read", "t", "-p", "0", "--until-end"); got != want {
		t.Errorf("text: %q", got)
	}
	if got := cli.OK("read", "t", "-p", "0", "--max", "1", "--json"); !strings.Contains(got, `"key":"\u001b[2J","value":"\u009b\u202e\n"`) {
		t.Errorf("JSON: %q", got)
	}
	for terminal, want := range map[bool]string{true: `\x1b` + "\n", false: "\x1b\n"} {
		var out strings.Builder
		w := bufio.NewWriter(&out)
		_ = printer(formatRaw, terminal)(w, decoding.View{Record: &kgo.Record{Value: []byte{0x1b}}})
		if _ = w.Flush(); out.String() != want {
			t.Errorf("raw, terminal %v: %q", terminal, &out)
		}
	}
}

func TestRefusals(t *testing.T) {
	cli, broker := setUp(t)
	if err := broker.Cluster().DeleteRecords("t", 1, 3); err != nil {
		t.Fatal(err)
	}
	cli.Fails(1, "records before offset 3 have been deleted", "read", "t", "-p", "1", "--from", "2")
	cli.Fails(1, "the partition ends at offset 6", "read", "t", "-p", "1", "--from", "7")
	cli.Fails(1, `topic "nope" does not exist`, "read", "nope")
	cli.Fails(1, "has partitions 0 to 2, not 3", "read", "t", "-p", "3")
	for flags, want := range map[string]string{
		"--from 01/02/2024":                 "write the year first",
		"--from -5":                         "--last N",
		"--from 5 --to 2":                   "--from is after --to",
		"--from 2024-02-01 --to 2024-01-01": "--from is after --to",
		"--last 1 --from 2":                 "not both",
		"--follow --until-end":              "cannot go with",
		"--max 0":                           "at least 1",
		"--format xml":                      "text, json, raw",
		"-p 3-1":                            "not a partition or a range",
		"-p 0-2000000000":                   "at most",
	} {
		cli.Fails(2, want, append([]string{"read", "t"}, strings.Fields(flags)...)...)
	}
}

func FuzzPositions(f *testing.F) {
	for _, seed := range []string{"3", "-1", "@1704412800000", "earliest"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if p, err := parsePosition(text); err == nil && (p.offset < 0 || p == position{}) {
			t.Errorf("%q gives %+v", text, p)
		}
	})
}
