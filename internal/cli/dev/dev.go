// Package dev is "spout dev".
package dev

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/spout/spout/internal/cli/cmdutil"
	"github.com/spout/spout/internal/embedded"
)

const maxPartitions = 10_000

// New returns the command.
func New(app *cmdutil.App) *cobra.Command {
	var cfg embedded.Config
	var topics []string
	cmd := &cobra.Command{
		Use:   "dev",
		Short: "Run an embedded broker for development",
		Long: `Run a single broker that speaks Kafka's protocol, until interrupted.

It starts at once and needs no Java or Docker. It is not Kafka: it has no
replication and no security, so keep it to development and tests.`,
		Example: `  spout dev --topic orders:3
  spout dev --listen 127.0.0.1:19092 --data ./kafka-data`,
		Args: cmdutil.Args(),
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if cfg.Topics, err = parseTopics(topics); err != nil {
				return err
			}
			if !strings.Contains(cfg.Listen, ":") {
				cfg.Listen = ":" + cfg.Listen
			}
			if _, _, err := embedded.SplitListen(cfg.Listen); err != nil {
				return cmdutil.Usagef("--listen: %w", err)
			}
			return run(cmd.Context(), app, cfg)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&cfg.Listen, "listen", "127.0.0.1:9092", "`ADDR` to listen on; port 0 picks a free one")
	flags.StringVar(&cfg.Advertise, "advertise", "", "`HOST` that clients are told to connect to (default: that of --listen)")
	flags.StringVar(&cfg.DataDir, "data", "", "`DIR` that keeps topics, records and offsets (default: memory only)")
	flags.StringSliceVar(&topics, "topic", nil, "topic to create if it is missing, as `NAME[:PARTITIONS]`; repeatable")
	_ = cmd.MarkFlagDirname("data") // the flag exists
	return cmd
}

func parseTopics(specs []string) (map[string]int32, error) {
	topics := map[string]int32{}
	for _, spec := range specs {
		name, count, hasCount := strings.Cut(spec, ":")
		if err := cmdutil.CheckTopicName(name); err != nil {
			return nil, err
		}
		if !hasCount {
			count = "1"
		}
		partitions, err := strconv.ParseInt(count, 10, 32)
		if err != nil || partitions < 1 || partitions > maxPartitions {
			return nil, cmdutil.Usagef("--topic %q: give 1 to %d partitions, as in %s:3", spec, maxPartitions, name)
		}
		topics[name] = int32(partitions)
	}
	return topics, nil
}

func run(ctx context.Context, app *cmdutil.App, cfg embedded.Config) error {
	broker, err := embedded.Start(cfg)
	if errors.Is(err, syscall.EADDRINUSE) {
		return fmt.Errorf("%s is in use: stop what is listening there, or choose another port with --listen", cfg.Listen)
	}
	if err != nil {
		return err
	}
	defer broker.Close()

	if host, _, _ := embedded.SplitListen(cfg.Listen); host != "localhost" && !net.ParseIP(host).IsLoopback() {
		app.Warnf("the broker has no authentication, and whoever can reach %s can read and change its data", cfg.Listen)
	}
	for name, want := range cfg.Topics {
		if have := len(broker.Cluster().PartitionInfos(name)); have != int(want) {
			app.Warnf("topic %s already exists with %s, and keeps them", name, cmdutil.Count(have, "partition"))
		}
	}
	if app.JSON {
		err = cmdutil.WriteJSONLine(app.Out, struct {
			Brokers []string `json:"brokers"`
			Data    string   `json:"data,omitempty"`
		}{broker.Addrs(), cfg.DataDir})
		if err != nil {
			return err
		}
	} else {
		app.Printf("Listening on %s", broker.Addr())
	}
	if cfg.DataDir == "" {
		app.Notef("Data is in memory only (--data DIR keeps it). Stop with Ctrl-C.")
	} else {
		app.Notef("Data is kept in %s. Stop with Ctrl-C.", cfg.DataDir)
	}
	<-ctx.Done()
	return nil
}
