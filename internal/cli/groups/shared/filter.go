package shared

import (
	"cmp"
	"slices"
	"strings"

	"github.com/spout/spout/internal/cli/cmdutil"
	"github.com/spout/spout/offsets"
)

var (
	groupStates = []string{"Empty", "Stable", "PreparingRebalance", "CompletingRebalance", "Assigning", "Reconciling", "NotReady", "Dead"}
	groupTypes  = []string{"classic", "consumer", "share", "streams"}
)

// Filter picks groups by state and type, in any letter case. An empty list allows all.
type Filter struct {
	States, Types []string
}

// Check refuses a misspelt value, which would otherwise just match nothing.
func (f Filter) Check() error {
	return cmp.Or(checkChoices("state", f.States, groupStates), checkChoices("type", f.Types, groupTypes))
}

func checkChoices(flag string, values, choices []string) error {
	for _, value := range values {
		if !allows(choices, strings.TrimSpace(value)) {
			return cmdutil.Usagef("--%s: %.40q is not one of %s", flag, value, strings.Join(choices, ", "))
		}
	}
	return nil
}

// Apply removes the groups that do not match.
func (f Filter) Apply(groups []offsets.Listing) []offsets.Listing {
	return slices.DeleteFunc(groups, func(g offsets.Listing) bool { return !allows(f.States, g.State) || !allows(f.Types, g.Type) })
}

func allows(choices []string, value string) bool {
	return len(choices) == 0 || slices.ContainsFunc(choices, func(c string) bool { return strings.EqualFold(strings.TrimSpace(c), value) })
}

// ReportGaps prints, once each, the errors that left figures out of the
// descriptions. It returns [cmdutil.ErrReported] if there were any, since a
// script must not take a partial lag for the whole.
func ReportGaps(app *cmdutil.App, groups []offsets.Group) error {
	var messages []string
	for _, g := range groups {
		if g.Err != nil {
			messages = append(messages, g.Err.Error())
		}
		for _, p := range g.Partitions {
			if p.Err != nil {
				messages = append(messages, p.Err.Error())
			}
		}
	}
	if len(messages) == 0 {
		return nil
	}
	for _, message := range Distinct(messages) {
		app.Notef("spout: %s", message)
	}
	return cmdutil.ErrReported
}
