package why

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spout/spout/internal/cli/cmdutil"
	"github.com/spout/spout/internal/cli/groups/shared"
	"github.com/spout/spout/offsets"
)

type fix struct {
	Advice  string `json:"advice"`
	Command string `json:"command"`
}

// mostSkipsOffered keeps an outage, where every partition fails, from ending in a page of commands.
const mostSkipsOffered = 3

// fixes puts those that lose nothing first, and those that give something up last.
func (r report) fixes() []fix {
	var fixes []fix
	if offline := r.with(offsets.CauseOffline); len(offline) > 0 {
		fixes = append(fixes, r.suggest("Bring the partition's brokers back, or get the right to describe its topic. To see which they are:",
			"topics", "describe", offline[0].Partition.Topic))
	}
	failing := r.with(offsets.CauseFailing)
	if len(failing) > 0 {
		fixes = append(fixes, r.suggest("Fix the handler, and the failing records finish when they are next tried. "+
			"Or give the consumer a dead-letter topic (--dlq, or Config.DeadLetterTopic), which keeps them for a replay. "+
			"Either way nothing is lost, and what is finished stays finished. To create that topic:",
			"topics", "create", failing[0].Partition.Topic+".dead", "--if-not-exists"))
	}
	if blocked := r.with(offsets.CauseOpenTransaction); len(blocked) > 0 {
		fixes = append(fixes, r.transactionFix(blocked[0].Partition))
	}
	if missing := r.with(offsets.CauseNoCommit); len(missing) > 0 && !r.place.URL.IsKafka() && !r.Group.Active() {
		fixes = append(fixes, r.suggest("Check that this is the group's store. If it is new or has lost checkpoints, preview bringing Kafka's over:",
			slices.Concat([]string{"offsets", "copy", r.group(), "--from", "kafka", "--to", r.place.URL.String()}, topicFlags(missing))...))
	}
	fixes = append(fixes, r.rangeFixes()...)
	if unassigned := r.with(offsets.CauseUnassigned); len(unassigned) > 0 && r.place.URL.IsKafka() {
		fixes = append(fixes, r.suggest("Subscribe a member to the topic. If the group no longer needs it, preview deleting its offsets:",
			slices.Concat([]string{"groups", "delete", r.group()}, topicFlags(unassigned))...))
	}
	fixes = append(fixes, r.lastResorts(failing)...)
	if advice := r.adviceToWatch(); len(fixes) == 0 && advice != "" {
		return []fix{r.watch(advice)}
	}
	return fixes
}

func (r report) rangeFixes() []fix {
	var checkpointed, belowStart, pastEnd []offsets.Finding
	for _, f := range r.with(offsets.CauseOutOfRange) {
		switch p := f.Partition; {
		case p.Offset > p.End:
			pastEnd = append(pastEnd, f)
		case p.Unfinished != offsets.None:
			checkpointed = append(checkpointed, f)
		default:
			belowStart = append(belowStart, f)
		}
	}
	var fixes []fix
	if len(checkpointed) > 0 {
		fixes = append(fixes, r.watch("Where the log starts above a checkpoint, do not reset: that forgets what is finished. "+
			"With its default out-of-range policy Spout logs what is gone and carries on. Run the consumer, and watch it:"))
	}
	if len(belowStart) > 0 {
		fixes = append(fixes, r.reset("To carry on from the oldest record in the log, which skips none that is left, ", belowStart, "--to-earliest"))
	}
	if len(pastEnd) > 0 {
		fixes = append(fixes, r.reset("Past the end of the log, nothing tells which records were handled. Starting over skips none but may repeat "+
			"the whole log; --to-datetime with a time before the trouble repeats fewer. To start over, ", pastEnd, "--to-earliest"))
	}
	return fixes
}

// lastResorts offers to step over a failing record only if it is the first that
// is unfinished: a reset would also skip, unhandled, any that are open below it.
func (r report) lastResorts(failing []offsets.Finding) []fix {
	var fixes []fix
	for _, f := range failing {
		p := f.Partition
		if f.Records[0].Offset != p.Offset || p.Offset < p.Start || len(fixes) == mostSkipsOffered {
			continue
		}
		cost := "loses that record"
		if finished := p.Lag - p.Unfinished; finished > 0 {
			cost += " and REPEATS about " + cmdutil.Count(finished, "finished record")
		}
		fixes = append(fixes, r.reset(fmt.Sprintf("As a last resort, a reset past %s offset %d %s. If that is acceptable, ", p.Label(), p.Offset, cost),
			[]offsets.Finding{f}, "--to-offset", fmt.Sprint(p.Offset+1)))
	}
	return fixes
}

func (r report) suggest(advice string, args ...string) fix {
	return fix{advice, r.app.CommandLine(args...)}
}

func (r report) group() string { return shared.GroupArgument(r.Group.Name) }

func (r report) watch(advice string) fix {
	return r.suggest(advice, append([]string{"groups", "describe", r.group(), "--watch"}, r.place.Args(r.app)...)...)
}

// reset completes the last sentence of advice.
func (r report) reset(advice string, findings []offsets.Finding, target ...string) fix {
	if r.Group.Active() {
		advice += "stop the group and "
	}
	return r.suggest(advice+"preview:", slices.Concat([]string{"groups", "reset", r.group()}, topicFlags(findings), target, r.place.Args(r.app))...)
}

func (r report) adviceToWatch() string {
	switch {
	case len(r.with(offsets.CauseNoMembers)) > 0:
		return "Start the group's consumer, and watch it catch up:"
	case len(r.with(offsets.CauseRebalancing)) > 0:
		return "If this lasts, a member is slow to give up its partitions or keeps restarting. Watch the members:"
	case len(r.with(offsets.CauseBehind)) > 0, len(r.with(offsets.CauseNoCommit)) > 0:
		return "Watch whether it is catching up. If not, it needs more concurrency or more members:"
	}
	return ""
}

func (r report) transactionFix(p *offsets.Partition) fix {
	words := []string{"kafka-transactions.sh"}
	if settings, err := r.app.Settings(); err == nil {
		words = append(words, "--bootstrap-server", strings.Join(settings.Brokers, ","))
	}
	if r.app.ConfigFile != "" {
		words = append(words, "--command-config", r.app.ConfigFile)
	}
	return fix{
		Advice: "The producer must commit or abort, or Kafka aborts for it after its transaction.timeout.ms. " +
			"If that has passed, Kafka's own tool finds the hanging transaction:",
		Command: cmdutil.ShellQuote(append(words, "find-hanging", "--topic", p.Topic, "--partition", fmt.Sprint(p.Partition))...),
	}
}

func (r report) with(cause offsets.Cause) []offsets.Finding {
	return slices.DeleteFunc(slices.Clone(r.Findings), func(f offsets.Finding) bool { return f.Cause != cause })
}

func topicFlags(findings []offsets.Finding) []string {
	partitions := make([]offsets.TopicPartition, len(findings))
	for i, f := range findings {
		partitions[i] = f.Partition.TopicPartition
	}
	var flags []string
	for _, selection := range shared.Selections(partitions) {
		flags = append(flags, "--topic", selection)
	}
	return flags
}
