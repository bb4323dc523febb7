package root_test

import (
	"errors"
	"net"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"github.com/spout/spout/internal/cli/clitest"
	"github.com/spout/spout/internal/cli/cmdutil"
	"github.com/spout/spout/internal/embedded"
)

func probe(app *cmdutil.App) *cobra.Command {
	var maxCount int
	cmd := &cobra.Command{
		Use:  "probe ACTION",
		Args: cmdutil.Args("ACTION"),
		RunE: func(cmd *cobra.Command, args []string) error {
			switch args[0] {
			case "fail":
				return errors.Join(errors.New("first\x1b[2J"), errors.New("second"))
			case "misuse":
				return cmdutil.Usagef("misused")
			case "reported":
				return cmdutil.ErrReported
			case "wait":
				app.Printf("waiting")
				<-cmd.Context().Done()
				return cmd.Context().Err()
			case "connect":
				client, err := app.Connect(cmd.Context())
				if err == nil {
					client.Close()
					app.WarnUnusedKeys("isolation.level")
				}
				return err
			}
			settings, err := app.Settings()
			if err == nil {
				app.Printf("%v %d", settings.Brokers, maxCount)
			}
			return err
		},
	}
	cmd.Flags().IntVar(&maxCount, "max-count", 0, "")
	cmdutil.BindEnv(cmd.Flags())
	return cmd
}

func TestErrorsAreOneLineWithAnExitCode(t *testing.T) {
	cli := clitest.New(t, probe)
	cli.Fails(1, `spout: first\x1b[2J; second`, "probe", "fail")
	cli.Fails(2, "misused (see 'spout probe --help')", "probe", "misuse")
	cli.Fails(2, "missing argument ACTION", "probe")
	cli.Fails(2, `unexpected argument "b"`, "probe", "a", "b")
	cli.Fails(2, "unknown flag: --nope", "probe", "a", "--nope")
	cli.Fails(2, "did you mean probe?", "prob")
	cli.Fails(2, `unknown command "tcsh"`, "completion", "tcsh")
	cli.Fails(2, "debug, info, warn, error", "probe", "a", "--log-level", "loud")
	cli.Fails(2, "no scheme", "probe", "a", "--brokers", "kafka://a:1")
	cli.Fails(2, "missing.properties", "probe", "a", "--config", "missing.properties")
	if res := cli.Run("probe", "reported"); res != (clitest.Result{Code: 1}) {
		t.Errorf("a reported failure: %+v", res)
	}
	waiting := cli.Start(nil, "probe", "wait")
	waiting.Await("waiting")
	if res := waiting.Stop(); res.Code != 1 || res.Stderr != "spout: interrupted\n" {
		t.Errorf("an interrupted command: %+v", res)
	}
}

func TestFlagsWinOverTheEnvironmentWhichWinsOverProperties(t *testing.T) {
	cli := clitest.New(t, probe)
	expect := func(want string, args ...string) {
		t.Helper()
		if got := cli.OK(append([]string{"probe", "show"}, args...)...); got != want+"\n" {
			t.Errorf("%q: %q, want %q", args, got, want)
		}
	}
	expect("[localhost:9092] 0")
	cli.Env["SPOUT_PROPERTY"] = "client.id=a\nbootstrap.servers=p:1"
	expect("[p:1] 0")
	cli.Env["SPOUT_BROKERS"], cli.Env["SPOUT_MAX_COUNT"] = "e:1, e:2", "3"
	expect("[e:1 e:2] 3")
	expect("[f:1] 4", "--bootstrap-server", "f:1", "--max-count", "4")
	cli.Env["SPOUT_MAX_COUNT"] = "many"
	cli.Fails(2, "SPOUT_MAX_COUNT: invalid argument", "probe", "show")
}

func TestConnectNeedsOneSeedThatAnswers(t *testing.T) {
	cli := clitest.New(t, probe)
	broker := cli.StartBroker(embedded.Config{})
	// Held open so that no other test can take the port; it hangs up on every caller.
	rude, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer rude.Close()
	go func() {
		for conn, err := rude.Accept(); err == nil; conn, err = rude.Accept() {
			conn.Close()
		}
	}()
	cli.Fails(1, "cannot reach Kafka at "+rude.Addr().String(), "probe", "connect", "--brokers", rude.Addr().String())
	res := cli.Run("probe", "connect", "--brokers", rude.Addr().String()+","+broker.Addr(), "-X", "group.id=g", "-X", "isolation.level=read_committed")
	if res.Code != 0 || res.Stderr != "warning: group.id has no effect on this command\n" {
		t.Errorf("%+v", res)
	}
}

func TestCompletionScript(t *testing.T) {
	if script := clitest.New(t, probe).OK("completion", "bash"); !strings.Contains(script, "__start_spout") {
		t.Errorf("%.200s", script)
	}
}
