package run

import (
	"net/http"
	"strings"
	"testing"

	"github.com/spout/spout/internal/cli/cmdutil"
)

func TestAStoreKeepsThePositionAndStartingOverAppliesOnce(t *testing.T) {
	cli, b := setUp(t, func(http.ResponseWriter, *http.Request) {})
	cli.Env["SPOUT_STORE"] = "file:" + t.TempDir()
	b.Produce("t", "k", "1", "2", "3")
	for _, step := range []struct{ label, want string }{{"", "3 "}, {"", "0 "}, {"again", "3 "}, {"again", "0 "}} {
		if out := cli.OK("run", "--until-end", "--no-mirror", "--task", "0/1", "--start-over", step.label); !strings.HasPrefix(out, step.want) {
			t.Errorf("with label %q: %s", step.label, out)
		}
	}
	if commits := b.Committed("g", "t"); len(commits) > 0 {
		t.Errorf("Kafka has %v despite --no-mirror", commits)
	}
}

func TestEachWayOfSharingReadsItsPartitions(t *testing.T) {
	cli, b := setUp(t, func(http.ResponseWriter, *http.Request) {})
	b.CreateTopic("t", 4)
	for flag, want := range map[string]int{"--task=1/2": 2, "--partitions=0,2-3": 3, "--partitions=t:1": 1, "--broadcast=a": 4, "--failover": 4} {
		group := "g" + flag
		cli.OK("run", "--until-end", "--group", group, flag)
		if flag == "--broadcast=a" {
			group += ".a"
		}
		if commits := b.Committed(group, "t"); len(commits) != want {
			t.Errorf("%s committed %v, want %d partitions", flag, commits, want)
		}
	}
}

func TestABadStoreOrWayOfSharingNamesItsFlag(t *testing.T) {
	cli, _ := setUp(t, func(http.ResponseWriter, *http.Request) {})
	for args, want := range map[string]string{
		"--task 3/3": "--task: there is no task 3", "--task 3": "--task: ", "--task 0/2 --failover": "choose one",
		"--partitions 3-1": "--partitions: ", "--partitions u:1": "--partitions: ", "--partitions 0-2000000000": "at most",
		"--broadcast=": "--broadcast: ", "--start-over x": "--start-over: ", "--no-mirror": "--no-mirror: ",
		"--store mysql://u:s3cret@db": "--store takes",
	} {
		res := cli.Run(append([]string{"run"}, strings.Fields(args)...)...)
		if res.Code != cmdutil.ExitUsage || !strings.Contains(res.Stderr, want) || strings.Contains(res.Stderr, "s3cret") {
			t.Errorf("%s: exit %d, %s", args, res.Code, res.Stderr)
		}
	}
}
