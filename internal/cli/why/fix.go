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

// fixes ends with the most urgent, which is then the last thing on the screen.
func (r report) fixes() []fix {
	group := shared.GroupArgument(r.Group.Name)
	var fixes []fix
	add := func(advice string, args ...string) {
		fixes = append(fixes, fix{advice, r.app.CommandLine(args...)})
	}
	reset := func(advice string, findings []offsets.Finding, target ...string) {
		if len(findings) > 0 {
			add(advice, slices.Concat([]string{"groups", "reset", group}, topicFlags(findings), target)...)
		}
	}
	stop := ""
	if r.Group.Active() {
		stop = "stop the group and "
	}

	if offline := r.with(offsets.CauseOffline); len(offline) > 0 {
		add("Bring the partition's brokers back, or get the right to describe its topic. To see which they are:",
			"topics", "describe", offline[0].Partition.Topic)
	}
	// Also for a commit past the end: what was written after the cut has not been read.
	reset("To carry on from the oldest record in the log, which skips none, "+stop+"preview:", r.with(offsets.CauseOutOfRange), "--to-earliest")
	failing := r.with(offsets.CauseFailing)
	for _, f := range failing[:min(len(failing), mostSkipsOffered)] {
		offset := f.Records[0].Offset
		reset(fmt.Sprintf("Fix the handler, or give the consumer a dead-letter topic. To give up on %s offset %d instead, %spreview what that skips and repeats:",
			f.Partition.Label(), offset, stop), []offsets.Finding{f}, "--to-offset", fmt.Sprint(offset+1))
	}
	if blocked := r.with(offsets.CauseOpenTransaction); len(blocked) > 0 {
		fixes = append(fixes, r.transactionFix(blocked[0].Partition))
	}
	if unassigned := r.with(offsets.CauseUnassigned); len(unassigned) > 0 {
		add("Subscribe a member to the topic. If the group no longer needs it, preview deleting its offsets:",
			slices.Concat([]string{"groups", "delete", group}, topicFlags(unassigned))...)
	}

	if len(fixes) == 0 {
		if advice := r.adviceToWatch(); advice != "" {
			add(advice, "groups", "describe", group, "--watch")
		}
	}
	slices.Reverse(fixes)
	return fixes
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
