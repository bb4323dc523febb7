package kafkagroups_test

import (
	"os"
	"strings"
	"testing"

	"github.com/spout/spout/internal/cli/clitest"
	"github.com/spout/spout/internal/cli/groups/grouptest"
	"github.com/spout/spout/internal/cli/kafkagroups"
)

// start has the stopped group "g" and the running group "running".
func start(t *testing.T) (*grouptest.Cluster, *clitest.CLI) {
	c := grouptest.Start(t)
	c.Fill(0, 100)
	c.Commit("g", 50, 3)
	c.Commit("running", 1)
	c.Join("running")
	cli := clitest.New(t, kafkagroups.New)
	cli.Env = c.Env()
	return c, cli
}

func args(line string) []string { return strings.Fields("kafka-consumer-groups " + line) }

func TestColumns(t *testing.T) {
	c, cli := start(t)
	for line, want := range map[string]string{
		"--list --timeout 9000 --bootstrap-server " + c.Addr(): "g running",
		"--list --bootstrap-server PLAINTEXT://" + c.Addr():    "g running",

		"--list --state":                      "GROUP STATE g Empty running Stable",
		"--state stable --list":               "GROUP STATE running Stable",
		"--list --state=Empty":                "GROUP STATE g Empty",
		"--list --state --type classic":       "GROUP TYPE STATE g Classic Empty running Classic Stable",
		"--list --type --state empty":         "GROUP TYPE STATE g Classic Empty",
		"--list --state empty --type classic": "GROUP TYPE STATE g Classic Empty",

		"--describe --group g": "GROUP TOPIC PARTITION CURRENT-OFFSET LOG-END-OFFSET LAG CONSUMER-ID HOST CLIENT-ID " +
			"g orders 0 50 100 50 - - - g orders 1 3 0 -3 - - -",
		"--reset-offsets --group g --topic orders:0 --shift-by -5":                                       "GROUP TOPIC PARTITION NEW-OFFSET g orders 0 45",
		"--reset-offsets --group g --all-topics --by-duration PT1S --export":                             "orders,0,100 orders,1,0",
		"--validate-regex orders.*":                                                                      "The regular expression `orders.*` is valid.",
		"--reset-offsets --group g --topic orders:0 --to-datetime 2024-01-01T02:40:00.000+0230 --export": "orders,0,10",
	} {
		if got := strings.Join(strings.Fields(cli.OK(args(line)...)), " "); got != want {
			t.Errorf("%s printed %q, want %q", line, got, want)
		}
	}
	c.Expect("g", 50, 3, -1)
}

func TestAFailureExits1AndTheOtherGroupsGoOn(t *testing.T) {
	c, cli := start(t)
	fails := func(line, stdout, stderr string) {
		t.Helper()
		if r := cli.Run(args(line)...); r.Code != 1 || !strings.Contains(r.Stdout, stdout) || !strings.Contains(r.Stderr, stderr) {
			t.Errorf("%s: %+v", line, r)
		}
	}
	fails("--describe --group g --group absent", "orders", `"absent": no such group`)
	fails("--validate-regex (", "", "is invalid")
	fails("--delete-offsets --group running --topic orders", "", "is active")
	fails("--reset-offsets --all-groups --all-topics --to-earliest --execute", "NEW-OFFSET", `"running" is active`)
	c.Expect("g", 0, 0, -1)
	fails("--delete --all-groups", "deleted successfully: 'g'", "To undo: spout groups reset g --from-file")
	c.Expect("g", -1, -1, -1)
	c.Expect("running", 1, -1, -1)
}

func TestFlagsThatWouldNarrowADeleteAreRefused(t *testing.T) {
	c, cli := start(t)
	for line, want := range map[string]string{
		"--delete --group g --dry-run":              "--dry-run does not go with --delete",
		"--delete --group g --topic orders":         "--topic does not go with --delete",
		"--delete-offsets --group g":                "and --topic",
		"--delete --list":                           "exactly one",
		"--delete --group g running":                "unexpected argument",
		"--describe --group g --members --state":    "takes one of",
		"--list --command-config absent.properties": "absent.properties",
	} {
		cli.Fails(2, want, args(line)...)
	}
	c.Expect("g", 50, 3, -1)
}

func TestAScriptWorksWhereNoUndoFileCanBeSaved(t *testing.T) {
	c, cli := start(t)
	cli.Env["SPOUT_UNDO_DIR"] = os.DevNull
	if r := cli.Run(args("--delete-offsets --group g --topic orders:1")...); r.Code != 0 || !strings.Contains(r.Stderr, "without an undo file") {
		t.Errorf("%+v", r)
	}
	c.Expect("g", 50, -1, -1)
}
