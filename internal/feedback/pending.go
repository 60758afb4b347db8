package feedback

import (
	"strings"

	"github.com/toolgate/toolgate/journal"
)

// WhyPending returns, on one line, all that an approver must be shown: a doubt about an earlier
// write, which may be empty, and each rule that asks, with its message.
func WhyPending(doubt string, asks []journal.Fault) string {
	var reasons []string
	if doubt != "" {
		reasons = append(reasons, doubt)
	}
	for _, ask := range asks {
		reasons = append(reasons, "rule "+ask.Rule+": "+ask.Message)
	}
	return strings.Join(reasons, "; ")
}
