// Package feedback words what a model is told in place of a call's result. The gate and the gateway say
// the same things, and the audit recognises them in logs.
package feedback

import (
	"fmt"
	"strings"

	"github.com/toolgate/toolgate/journal"
)

// Faults is an error that lists them, one to a line.
type Faults []journal.Fault

func (faults Faults) Error() string {
	lines := make([]string, len(faults))
	for i, f := range faults {
		lines[i] = "- " + f.String()
	}
	return strings.Join(lines, "\n")
}

// Refused is for a call that broke its schema or a contract.
func Refused(faults Faults) string { return "The call was refused and did not run:\n" + faults.Error() }

// Withheld is for a result that broke a rule.
func Withheld(faults Faults) string {
	return "The tool did run, so do not call it again for this, but its result is withheld:\n" + faults.Error()
}

// Denied is for a call that an approver turned down. The reason may be empty.
func Denied(reason string) string {
	const denied = "The call was denied approval and did not run."
	if reason == "" {
		return denied
	}
	return denied + " Reason: " + reason
}

// NotRun is for a call that had no effect for some other reason.
func NotRun(why string) string { return "The call was not run, and nothing was changed: " + why }

// Unknown is for a call that may have taken effect.
func Unknown(effect journal.Effect, why string) string {
	advice := "Do not repeat it: check its effect with another tool, or tell the user that the outcome is unknown."
	if effect != journal.Write {
		advice = "It is safe to call again with exactly the same input; with any other, its work may be done twice."
	}
	return fmt.Sprintf("Outcome unknown: %s. The call may or may not have taken effect. %s", strings.TrimSuffix(why, "."), advice)
}

// SaysNoEffect reports whether a text is from [Refused], [Denied] or [NotRun]. Such a call is not in a run's history.
func SaysNoEffect(text string) bool {
	return strings.HasPrefix(text, Refused(nil)) || strings.HasPrefix(text, Denied("")) || strings.HasPrefix(text, NotRun(""))
}

// AllCallsUnread is the message of a rule that needs the calls of all runs, and cannot have them.
const AllCallsUnread = "a rule needs the calls of other conversations, which could not be read; try again later"

const resultUnread = ", which is not at hand or could not be read; if that is a look-up, make it again"

// ResultUnread is the message of a rule that needs an earlier result of a tool, and cannot have it.
func ResultUnread(tool string) string {
	return "a rule needs an earlier result of " + tool + resultUnread
}

// SaysResultUnread reports whether a fault's message is from [ResultUnread].
func SaysResultUnread(fault journal.Fault) bool {
	return strings.HasSuffix(fault.Message, resultUnread)
}

// SaysUnknown reports whether a text is from [Unknown].
func SaysUnknown(text string) bool { return strings.HasPrefix(text, "Outcome unknown: ") }

// NoResult answers a call that a client left without a result, since the API demands one.
const NoResult = "No result was given for this call; it may or may not have run."

// NotKept stands in an export for a result whose text the journal does not have.
const NotKept = "[The text of this result was not recorded.]"
