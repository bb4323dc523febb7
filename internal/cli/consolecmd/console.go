// Package consolecmd is "spout console".
package consolecmd

import (
	"context"
	"net"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/spout/spout/deadletter"
	"github.com/spout/spout/internal/cli/cmdutil"
	"github.com/spout/spout/internal/cli/decoding"
	"github.com/spout/spout/internal/cli/groups/shared"
	"github.com/spout/spout/internal/console"
	"github.com/spout/spout/offsets"
)

const (
	shortestInterval = 100 * time.Millisecond
	longestInterval  = time.Minute
)

type options struct {
	cfg      console.Config
	access   access
	decoding decoding.Flags
}

// New returns the command.
func New(app *cmdutil.App) *cobra.Command {
	var o options
	cmd := &cobra.Command{
		Use:   "console",
		Short: "See groups, stuck records and dead letters in a browser",
		Long: `Serves a web page until interrupted: each group's lag over time, its stuck
records, dead letters by error, and the records of any topic.

It is read-only unless given --allow-writes, and every change is previewed
first. It listens on loopback. Any other address needs a token, in
--token-file or $` + tokenVariable + `.`,
		Example: `  spout console
  spout console --allow-writes --ops-topic spout-ops
  spout console --listen 0.0.0.0:8092 --token-file token.txt --allow-host kafka-tools.example.com`,
		Args: cmdutil.Args(),
		RunE: func(cmd *cobra.Command, _ []string) error { return o.run(cmd.Context(), app) },
	}
	flags := cmd.Flags()
	o.access.add(flags)
	flags.BoolVar(&o.cfg.AllowWrites, "allow-writes", false, "let the page skip, retry, pause, reset and replay")
	flags.DurationVar(&o.cfg.Interval, "interval", console.DefaultInterval, "how often Kafka is read while a page is open, as a `DURATION`")
	flags.StringSliceVar(&o.cfg.DeadLetterTopics, "dlq", nil, "dead-letter `TOPIC` whose name does not say so; repeatable")
	flags.StringVar(&o.cfg.ReceiptsTopic, "receipts-topic", deadletter.DefaultReceiptsTopic, "`TOPIC` that remembers what was replayed")
	cmdutil.BindEnv(flags, "receipts-topic")
	o.decoding.Add(flags)
	return cmd
}

func (o *options) run(ctx context.Context, app *cmdutil.App) error {
	cfg := o.cfg
	if cfg.Interval < shortestInterval || cfg.Interval > longestInterval {
		return cmdutil.Usagef("--interval must be from %v to %v", shortestInterval, longestInterval)
	}
	for _, topic := range append([]string{cfg.ReceiptsTopic}, cfg.DeadLetterTopics...) {
		if err := cmdutil.CheckTopicName(topic); err != nil {
			return err
		}
	}
	if err := o.access.check(app); err != nil {
		return err
	}
	cfg.Token, cfg.Hosts = o.access.token, o.access.hosts
	pipeline, err := o.decoding.Open()
	if err != nil {
		return err
	}
	defer pipeline.Close()
	cfg.Decode = func(ctx context.Context, r *kgo.Record) (*kgo.Record, error) {
		view, _, err := pipeline.View(ctx, r)
		if err != nil {
			return r, err
		}
		return view.Record, view.Problem
	}

	// A wrong address or password is better told here than on the page.
	client, err := app.Connect(ctx)
	if err != nil {
		return err
	}
	client.Close()
	app.WarnUnusedKeys()
	listener, address, err := o.access.listen(ctx)
	if err != nil {
		return err
	}
	defer listener.Close()
	if err := Announce(app, address); err != nil {
		return err
	}
	if cfg.AllowWrites {
		app.Notef("Whoever opens it can change offsets and replay records. Stop with Ctrl-C.")
	} else {
		app.Notef("It is read-only; --allow-writes lets it make changes. Stop with Ctrl-C.")
	}
	return Serve(ctx, app, listener, cfg)
}

// Announce prints where the console is.
func Announce(app *cmdutil.App, address string) error {
	if app.JSON {
		return cmdutil.WriteJSONLine(app.Out, map[string]string{"url": address})
	}
	app.Printf("The console is at %s", address)
	return nil
}

// Serve runs a console for app's cluster, with undo files and commands as the other commands make them.
func Serve(ctx context.Context, app *cmdutil.App, listener net.Listener, cfg console.Config) error {
	settings, err := app.Settings()
	if err != nil {
		return err
	}
	if cfg.Kafka, err = app.ClientOptions(); err != nil {
		return err
	}
	cfg.Cluster, cfg.CommandLine, cfg.Logger = strings.Join(settings.Brokers, ","), app.CommandLine, app.Log
	cfg.OpsTopic = app.OpsTopic
	cfg.SaveUndo = func(plan *offsets.Plan) (console.Undo, error) {
		undo, err := shared.SaveSeekUndo(app, "", shared.Place{}, plan)
		return console.Undo{Command: undo.Command, Revise: undo.Revise}, err
	}
	return console.Serve(ctx, listener, cfg)
}
