// Package kafkagroups is "spout kafka-consumer-groups", which takes the flags
// of Kafka's script of that name and prints its columns.
package kafkagroups

import (
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/spout/spout/internal/cli/cmdutil"
	"github.com/spout/spout/internal/cli/groups/shared"
	"github.com/spout/spout/offsets"
)

type command struct {
	app   *cmdutil.App
	flags *pflag.FlagSet

	groups           shared.GroupChoice
	reset            shared.Reset
	state, kind      optionalList
	members, verbose bool
	config, regex    string
	timeoutMillis    uint32
}

// actions maps each action to the flags that go with it and with no other action.
var actions = map[string][]string{
	"list":           {"state", "type"},
	"describe":       {"group", "all-groups", "state", "members", "offsets"},
	"delete":         {"group", "all-groups"},
	"delete-offsets": {"group", "topic"},
	"reset-offsets":  append([]string{"group", "all-groups", "topic", "all-topics", "dry-run", "execute", "export"}, shared.Scenarios...),
	"validate-regex": nil,
}

// New returns the command.
func New(app *cmdutil.App) *cobra.Command {
	c := &command{app: app, reset: shared.Reset{LikeKafka: true}}
	cmd := &cobra.Command{
		Use:   "kafka-consumer-groups",
		Short: "Stand in for Kafka's kafka-consumer-groups.sh",
		Long: `Take the flags of Kafka's kafka-consumer-groups.sh and print its columns, so that
existing scripts keep working. Unlike that script, a failure exits 1, errors and
warnings go to stderr, and whatever changes offsets first saves an undo file.

As in that script, --delete and --delete-offsets act at once, with no preview.`,
		Example: `  spout kafka-consumer-groups --bootstrap-server kafka1:9092 --list
  spout kafka-consumer-groups --bootstrap-server kafka1:9092 --describe --group billing
  spout kafka-consumer-groups --bootstrap-server kafka1:9092 --command-config client.properties \
      --reset-offsets --group billing --topic orders --to-earliest --execute`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if version, _ := c.flags.GetBool("version"); version {
				app.Printf("spout %s", cmd.Root().Version)
				return nil
			}
			return c.run(cmd.Context(), args)
		},
	}
	c.addFlags(cmd)
	return cmd
}

func (c *command) addFlags(cmd *cobra.Command) {
	c.flags = cmd.Flags()
	c.flags.Bool("list", false, "list consumer groups")
	c.flags.Bool("describe", false, "describe groups: their --offsets, --members or --state")
	c.flags.Bool("delete", false, "delete groups")
	c.flags.Bool("delete-offsets", false, "delete one group's offsets on --topic")
	c.flags.Bool("reset-offsets", false, "reset the offsets of groups")
	c.flags.StringVar(&c.regex, "validate-regex", "", "check that `PATTERN` is a valid RE2 subscription")
	c.flags.Bool("offsets", false, "with --describe: offsets and lag (the default)")
	c.flags.BoolVar(&c.members, "members", false, "with --describe: the members")
	c.flags.BoolVar(&c.verbose, "verbose", false, "with --describe: add epochs and assignments")
	c.state.add(c.flags, "state", "with --describe: the state; with --list: show states, or only the given ones")
	c.kind.add(c.flags, "type", "with --list: show types, or only the given ones")
	c.flags.StringVar(&c.config, "command-config", "", "client properties `FILE`, the same as --config")
	c.flags.Uint32Var(&c.timeoutMillis, "timeout", 0, "stop retrying a request after `MILLISECONDS` (default 30000)")
	c.flags.Bool("version", false, "print the version")
	c.groups.AddFlags(cmd, c.app)
	c.reset.AddFlags(cmd, c.app)
	cmd.ValidArgsFunction = cobra.NoFileCompletions
}

func (c *command) run(ctx context.Context, args []string) error {
	for i, arg := range args {
		if !c.kind.claim(i, arg, &c.state) && !c.state.claim(i, arg, &c.kind) {
			return cmdutil.Usagef("unexpected argument %q", arg)
		}
	}
	action, err := c.action()
	if err != nil {
		return err
	}
	if action == "validate-regex" {
		return c.validateRegex()
	}
	work, err := c.prepare(action)
	if err != nil {
		return err
	}
	if c.app.JSON {
		c.app.Warnf("--json has no effect here: 'spout groups' prints JSON")
	}
	if c.config != "" {
		c.app.ConfigFile = c.config
	}
	// Kafka's tool takes PLAINTEXT://host:9092, and ignores the listener's name.
	for i, broker := range c.app.Brokers {
		if _, address, named := strings.Cut(broker, "://"); named {
			c.app.Brokers[i] = address
		}
	}
	var options []kgo.Opt
	if c.timeoutMillis > 0 {
		options = append(options, kgo.RetryTimeout(time.Duration(c.timeoutMillis)*time.Millisecond))
	}
	return shared.WithAdmin(ctx, c.app, func(admin *offsets.Admin) error { return work(ctx, admin) }, options...)
}

// action also refuses the flags of other actions: --delete --dry-run must not delete.
func (c *command) action() (string, error) {
	names := slices.Sorted(maps.Keys(actions))
	given := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !c.given(name) })
	if len(given) != 1 {
		return "", cmdutil.Usagef("give exactly one of --%s", strings.Join(names, ", --"))
	}
	action := given[0]
	for _, other := range names {
		for _, flag := range actions[other] {
			switch {
			case !c.given(flag) || slices.Contains(actions[action], flag):
			case action == "list" || action == "describe" || flag == "execute":
				// Kafka's tool ignores these, and here too they can do no harm.
				c.app.Warnf("--%s has no effect with --%s", flag, action)
				c.flags.Lookup(flag).Changed = false
			default:
				return "", cmdutil.Usagef("--%s does not go with --%s", flag, action)
			}
		}
	}
	return action, nil
}

func (c *command) given(name string) bool {
	flag := c.flags.Lookup(name)
	return flag.Changed && (flag.Value.Type() != "bool" || flag.Value.String() == "true")
}

func (c *command) prepare(action string) (func(context.Context, *offsets.Admin) error, error) {
	if action == "list" {
		return c.list, c.filter().Check()
	}
	if err := c.groups.Check(nil); err != nil {
		return nil, err
	}
	switch action {
	case "describe":
		views := slices.DeleteFunc([]string{"offsets", "members", "state"}, func(name string) bool { return !c.given(name) })
		switch {
		case len(views) > 1:
			return nil, cmdutil.Usagef("--describe takes one of --offsets, --members and --state")
		case len(c.state.values) > 0:
			return nil, cmdutil.Usagef("--state takes no value with --describe")
		}
		return c.describe, nil
	case "delete":
		return c.deleteGroups, nil
	case "delete-offsets":
		if c.groups.Several() || len(c.reset.Topics) == 0 {
			return nil, cmdutil.Usagef("--delete-offsets takes one --group, and --topic")
		}
		scope, err := shared.ParseScope(c.reset.Topics)
		return func(ctx context.Context, admin *offsets.Admin) error { return c.deleteOffsets(ctx, admin, scope) }, err
	}
	return c.resetOffsets, c.reset.Prepare(c.app, &c.groups)
}

func (c *command) filter() shared.Filter {
	return shared.Filter{States: c.state.values, Types: c.kind.values}
}

func (c *command) validateRegex() error {
	if _, err := regexp.Compile(c.regex); err != nil {
		return fmt.Errorf("the regular expression `%s` is invalid: %w", c.regex, err)
	}
	c.app.Printf("The regular expression `%s` is valid.", c.regex)
	return nil
}

// optionalList is a flag such as "--state [a,b]". pflag leaves the value of a
// flag that may stand alone among the arguments, so it is claimed from there.
type optionalList struct {
	flags  *pflag.FlagSet
	values []string
	// bare is set if the flag had no "=". argument is then the index of the next
	// argument, and order tells which of two such flags was nearer to it.
	bare            bool
	argument, order int
}

const noValue = "LIST"

func (l *optionalList) add(flags *pflag.FlagSet, name, usage string) {
	l.flags = flags
	flags.VarPF(l, name, "", usage).NoOptDefVal = noValue
}

func (l *optionalList) Set(text string) error {
	if l.bare = text == noValue; l.bare {
		l.argument, l.order = l.flags.NArg(), l.flags.NFlag()
	} else if text != "" {
		l.values = append(l.values, strings.Split(text, ",")...)
	}
	return nil
}

func (l *optionalList) String() string { return strings.Join(l.values, ",") }
func (l *optionalList) Type() string   { return "" }

func (l *optionalList) claim(index int, argument string, rival *optionalList) bool {
	if !l.bare || l.argument != index || rival.bare && rival.argument == index && rival.order > l.order {
		return false
	}
	return l.Set(argument) == nil
}
