// Package read is "spout read".
package read

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"

	"github.com/spout/spout/connect"
	"github.com/spout/spout/internal/cli/cmdutil"
	"github.com/spout/spout/reader"
)

type options struct {
	config   reader.Config
	from, to string
	last     int64
	untilEnd bool
	format   string
}

// New returns the command.
func New(app *cmdutil.App) *cobra.Command {
	o := options{format: formatText}
	cmd := &cobra.Command{
		Use:   "read TOPIC",
		Short: "Print a topic's records, without joining a group",
		Long: `Print a topic's records. It joins no group and commits nothing.

It starts at the earliest record and waits for new ones, unless --until-end,
--to or --last gives it an end.

A POSITION is earliest, latest, an offset, or a time: 2024-01-31T09:30:00Z,
2024-01-31, '2h ago', or @1706693400000 in Unix milliseconds. No zone means UTC.`,
		Example: `  spout read orders --until-end
  spout read orders --last 10
  spout read orders --partition 2 --from 1500 --max 20
  spout read orders --from '2h ago' --to '1h ago' --json | spout produce orders.copy`,
		Args:              cmdutil.Args("TOPIC"),
		ValidArgsFunction: app.CompleteTopic,
		PreRunE:           func(cmd *cobra.Command, args []string) error { return o.settle(app, cmd.Flags(), args[0]) },
		RunE:              func(cmd *cobra.Command, _ []string) error { return o.run(cmd.Context(), app) },
	}
	flags := cmd.Flags()
	flags.StringSliceP("partition", "p", nil, "partitions to read, as a `LIST` like 0,2,5-7 (default: all)")
	flags.StringVar(&o.from, "from", "earliest", "`POSITION` to start at")
	flags.StringVar(&o.to, "to", "", "`POSITION` to stop before; it never waits for new records")
	flags.Int64Var(&o.last, "last", 0, "read the last `N` records of each partition")
	flags.Int64Var(&o.config.Max, "max", 0, "stop after `N` records in all")
	flags.BoolVar(&o.untilEnd, "until-end", false, "stop at the end that each partition has now")
	flags.BoolP("follow", "f", false, "with --last, go on to wait for new records")
	flags.BoolVar(&o.config.Uncommitted, "uncommitted", false, "include records of open and aborted transactions")
	flags.DurationVar(&o.config.StallLimit, "stall-limit", 5*time.Minute, "fail when a partition is unavailable for this long; 0 waits for ever")
	cmdutil.EnumVar(cmd, &o.format, "format", "output `FORMAT`", formatText, formatJSON, formatRaw)
	return cmd
}

func (o *options) run(ctx context.Context, app *cmdutil.App) error {
	client, err := app.Connect(ctx)
	if err != nil {
		return err
	}
	defer client.Close()
	settings, err := app.Settings()
	if err != nil {
		return err
	}
	app.WarnUnusedKeys("isolation.level", "fetch.max.bytes")
	o.config.Uncommitted = o.config.Uncommitted || settings.Consumer.Isolation == connect.ReadUncommitted
	o.config.FetchBytes = settings.Consumer.FetchMaxBytes
	o.config.Logger = app.Log

	r, err := reader.Open(ctx, client, o.config)
	if errors.Is(err, reader.ErrNoTopic) {
		return cmdutil.NoTopic(o.config.Topic)
	}
	if _, ok := errors.AsType[*reader.OutOfRangeError](err); ok {
		return fmt.Errorf("%w; choose partitions with --partition, or use --from earliest or latest", err)
	}
	if err != nil {
		return err
	}
	defer r.Close()

	count, err := o.copy(ctx, app, r)
	follows := o.config.To == reader.Position{}
	switch interrupted := errors.Is(err, context.Canceled); {
	case interrupted && follows:
		return nil
	case interrupted:
		return fmt.Errorf("interrupted after %s, before the end of the range", cmdutil.Count(count, "record"))
	case err == nil && count == 0:
		app.Notef("There are no records in that range.")
	}
	return err
}

// copy prints the records, and returns how many there were.
func (o *options) copy(ctx context.Context, app *cmdutil.App, r *reader.Reader) (int64, error) {
	var count atomic.Int64
	terminal := app.OutIsTerminal()
	if follows := (o.config.To == reader.Position{}); follows && terminal {
		app.Notef("Waiting for new records after the last: stop with Ctrl-C, or use --until-end.")
	} else if !follows && isFile(app.Out) {
		defer app.Progress(func() string { return "read " + cmdutil.Count(count.Load(), "record") })()
	}
	out := bufio.NewWriterSize(app.Out, 64<<10)
	write := printer(o.format, terminal)
	for {
		record, err := r.Next(ctx)
		if err == io.EOF { //nolint:errorlint // a broken connection wraps io.EOF
			return count.Load(), out.Flush()
		}
		if err == nil {
			count.Add(1)
			err = write(out, record)
		}
		if err == nil && r.Buffered() == 0 {
			err = out.Flush()
		}
		if err != nil {
			_ = out.Flush() // the first error says more
			return count.Load(), err
		}
	}
}

// isFile is false for a pipe, whose other end may share the terminal with our progress line.
func isFile(w io.Writer) bool {
	f, ok := w.(*os.File)
	if !ok {
		return false
	}
	info, err := f.Stat()
	return err == nil && info.Mode().IsRegular()
}
