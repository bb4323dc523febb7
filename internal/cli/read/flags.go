package read

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/spout/spout/internal/cli/cmdutil"
	"github.com/spout/spout/internal/timeparse"
	"github.com/spout/spout/reader"
)

// Offsets of this size are rare, and Unix milliseconds are not.
const suspectDigits = 13

// settle turns the flags into a reader.Config. Its errors are bad usage.
func (o *options) settle(app *cmdutil.App, flags *pflag.FlagSet, topic string) (err error) {
	follow, _ := flags.GetBool("follow")
	switch given := flags.Changed; {
	case given("last") && given("from"):
		return errors.New("give --last or --from, not both")
	case follow && (o.untilEnd || given("to")):
		return errors.New("--follow cannot go with --until-end or --to")
	case given("last") && o.last < 1:
		return errors.New("--last must be at least 1")
	case given("max") && o.config.Max < 1:
		return errors.New("--max must be at least 1")
	case o.config.StallLimit < 0:
		return errors.New("--stall-limit cannot be negative")
	case app.JSON && !given("format"):
		o.format = formatJSON
	}
	o.config.Topic = topic
	if o.config.Partitions, err = cmdutil.ParsePartitions(flags); err != nil {
		return err
	}
	from, err := parsePosition(o.from)
	if err != nil {
		return fmt.Errorf("--from: %w", err)
	}
	var to position
	switch {
	case flags.Changed("to"):
		if to, err = parsePosition(o.to); err != nil {
			return fmt.Errorf("--to: %w", err)
		}
	case o.untilEnd, o.last > 0 && !follow:
		to.Position = reader.Latest()
	}
	if (to.isOffset && from.isOffset && to.offset < from.offset) || (!to.time.IsZero() && to.time.Before(from.time)) {
		return errors.New("--from is after --to")
	}
	o.config.From, o.config.To = from.Position, to.Position
	if o.last > 0 {
		o.config.From = reader.Last(o.last)
	}
	if err := cmdutil.CheckTopicName(topic); err != nil {
		return err
	}
	from.explain(app, "--from")
	to.explain(app, "--to")
	return nil
}

type position struct {
	reader.Position
	isOffset bool
	offset   int64
	time     time.Time
	note     string
}

func (p position) explain(app *cmdutil.App, flag string) {
	if p.note != "" {
		app.Notef("%s: %s", flag, p.note)
	}
}

func parsePosition(text string) (position, error) {
	switch text = strings.TrimSpace(text); strings.ToLower(text) {
	case "earliest", "beginning", "start":
		return position{Position: reader.Earliest()}, nil
	case "latest", "end":
		return position{Position: reader.Latest()}, nil
	}
	if offset, err := strconv.ParseInt(text, 10, 64); err == nil {
		if offset < 0 {
			return position{}, errors.New("an offset cannot be negative: for the newest records use --last N")
		}
		p := position{Position: reader.Offset(offset), isOffset: true, offset: offset}
		if len(text) == suspectDigits {
			p.note = fmt.Sprintf("%s was read as an offset; for Unix milliseconds write @%s", text, text)
		}
		return p, nil
	}
	t, err := timeparse.Parse(text)
	if err != nil {
		return position{}, fmt.Errorf("not earliest, latest or an offset, nor a %w", err)
	}
	return position{Position: reader.Time(t.Time), time: t.Time, note: t.Note()}, nil
}
