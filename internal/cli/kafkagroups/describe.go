package kafkagroups

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spout/spout/internal/cli/groups/shared"
	"github.com/spout/spout/offsets"
)

func (c *command) list(ctx context.Context, admin *offsets.Admin) error {
	listed, err := shared.ConsumerGroups(ctx, admin)
	if err != nil {
		return err
	}
	withType, withState := c.given("type"), c.given("state")
	cells := func(group, kind, state string) []string {
		return slices.Concat([]string{group}, when(withType, kind), when(withState, state))
	}
	var rows [][]string
	if withType || withState {
		rows = append(rows, cells("GROUP", "TYPE", "STATE"))
	}
	for _, g := range c.filter().Apply(listed) {
		rows = append(rows, cells(g.Name, strings.ToUpper(g.Type[:1])+g.Type[1:], g.State))
	}
	return c.printRows(rows)
}

func (c *command) describe(ctx context.Context, admin *offsets.Admin) error {
	groups, err := c.groups.Describe(ctx, admin)
	if err != nil {
		return err
	}
	view := c.offsetRows
	switch {
	case c.members:
		view = c.memberRows
	case c.given("state"):
		view = c.stateRows
	}
	for i, g := range groups {
		if g.Err != nil {
			continue
		}
		switch {
		case !g.Active():
			c.app.Notef("Consumer group '%s' has no active members.", g.Name)
		case g.State != "Stable":
			c.app.Notef("Warning: Consumer group '%s' is rebalancing.", g.Name)
		}
		if rows := view(g); len(rows) > 1 || c.members {
			c.app.Printf("")
			if err := c.printRows(rows); err != nil {
				return err
			}
		}
		if c.members || c.given("state") {
			groups[i].Partitions = nil // their errors left nothing out of these views
		}
	}
	return shared.ReportGaps(c.app, groups)
}

func (c *command) offsetRows(g offsets.Group) [][]string {
	rows := [][]string{slices.Concat(
		[]string{"GROUP", "TOPIC", "PARTITION"}, when(c.verbose, "LEADER-EPOCH"),
		[]string{"CURRENT-OFFSET", "LOG-END-OFFSET", "LAG", "CONSUMER-ID", "HOST", "CLIENT-ID"},
	)}
	for _, p := range g.Partitions {
		lag := ""
		if p.Lag != offsets.None {
			lag = fmt.Sprint(p.End - p.Offset) // Kafka's tool lets it go negative
		}
		owner := cmp.Or(p.Owner, &offsets.Member{})
		rows = append(rows, slices.Concat(
			[]string{g.Name, p.Topic, fmt.Sprint(p.Partition)}, when(c.verbose, shared.Number(p.LeaderEpoch)),
			[]string{shared.Number(p.Offset), shared.Number(p.End), lag, owner.ID, owner.Host, owner.ClientID},
		))
	}
	return rows
}

func (c *command) memberRows(g offsets.Group) [][]string {
	anyMember := func(is func(offsets.Member) bool) bool { return slices.ContainsFunc(g.Members, is) }
	static := anyMember(func(m offsets.Member) bool { return m.InstanceID != "" })
	migrating := c.verbose && anyMember(func(m offsets.Member) bool { return m.Classic }) && anyMember(func(m offsets.Member) bool { return !m.Classic })
	rows := [][]string{slices.Concat(
		[]string{"GROUP", "CONSUMER-ID"}, when(static, "GROUP-INSTANCE-ID"), []string{"HOST", "CLIENT-ID", "#PARTITIONS"},
		when(c.verbose, "CURRENT-EPOCH", "CURRENT-ASSIGNMENT", "TARGET-EPOCH", "TARGET-ASSIGNMENT"), when(migrating, "UPGRADED"),
	)}
	for _, m := range g.Members {
		rows = append(rows, slices.Concat(
			[]string{g.Name, m.ID}, when(static, m.InstanceID), []string{m.Host, m.ClientID, fmt.Sprint(len(m.Assignment))},
			when(c.verbose, epoch(g, m.Epoch), assignment(m.Assignment), epoch(g, g.TargetEpoch), assignment(m.Target)),
			when(migrating, fmt.Sprint(!m.Classic)),
		))
	}
	return rows
}

func (c *command) stateRows(g offsets.Group) [][]string {
	coordinator := fmt.Sprintf("%s:%d  (%d)", g.Coordinator.Host, g.Coordinator.Port, g.Coordinator.ID)
	return [][]string{
		slices.Concat([]string{"GROUP", "COORDINATOR (ID)", "ASSIGNMENT-STRATEGY", "STATE"},
			when(c.verbose, "GROUP-EPOCH", "TARGET-ASSIGNMENT-EPOCH"), []string{"#MEMBERS"}),
		slices.Concat([]string{g.Name, coordinator, g.Assignor, g.State},
			when(c.verbose, epoch(g, g.Epoch), epoch(g, g.TargetEpoch)), []string{fmt.Sprint(len(g.Members))}),
	}
}

func epoch(g offsets.Group, n int32) string {
	if g.Type != "consumer" {
		return ""
	}
	return fmt.Sprint(n)
}

func assignment(partitions []offsets.TopicPartition) string {
	return strings.Join(shared.Selections(partitions), ";")
}

func when(wanted bool, cells ...string) []string {
	if !wanted {
		return nil
	}
	return cells
}

func (c *command) printRows(rows [][]string) error {
	table := c.app.Table()
	for _, row := range rows {
		cells := make([]any, len(row))
		for i, cell := range row {
			cells[i] = cell
		}
		table.Row(cells...)
	}
	return table.Flush()
}
