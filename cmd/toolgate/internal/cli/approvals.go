package cli

import (
	"context"
	"encoding/json"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/toolgate/toolgate/journal"
)

// A waitingCall is a line of "approvals".
type waitingCall struct {
	Run    string          `json:"run"`
	ID     string          `json:"id"`
	Since  time.Time       `json:"since"`
	Tool   string          `json:"tool"`
	Input  json.RawMessage `json:"input"`
	Reason string          `json:"reason"`
}

func (a *app) approvalsCommand() *cobra.Command {
	var asJSON, onlyIDs bool
	cmd := &cobra.Command{
		Use:     "approvals",
		Short:   "List the calls that are waiting, oldest first",
		Example: "  toolgate approvals\n  toolgate approvals --json",
		Args:    takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			calls, err := a.waitingCalls(cmd.Context())
			switch {
			case err != nil:
				return err
			case asJSON:
				return a.stdout.json(calls)
			case len(calls) == 0:
				a.stderr.line(dim("Nothing is waiting."))
			}
			for _, call := range calls {
				a.stdout.line(plain(shellWord(call.Run) + " " + shellWord(call.ID)))
				if !onlyIDs {
					a.stdout.line(bold("  "+call.Tool), plain(" "+compact(call.Input)))
					a.stdout.line(dim("  " + excerpt(call.Reason, 400)))
				}
			}
			return nil
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the list as JSON")
	cmd.Flags().BoolVar(&onlyIDs, "ids", false, "print only the run and the id of each call, as approve takes them")
	cmd.MarkFlagsMutuallyExclusive("json", "ids")
	return cmd
}

// waitingCalls returns the pending calls of all runs, redacted.
func (a *app) waitingCalls(ctx context.Context) ([]waitingCall, error) {
	source, err := a.openRuns(ctx)
	if err != nil {
		return nil, err
	}
	calls := []waitingCall{}
	for summary, err := range source.All(ctx, journal.Filter{Pending: true}) {
		if err != nil {
			return nil, err
		}
		run, err := source.Run(ctx, summary.Run)
		if err != nil {
			return nil, err
		}
		for _, step := range run.Steps {
			if step.Waiting() {
				calls = append(calls, waitingCall{summary.Run, step.Call.ID, step.Start, step.Call.Tool, step.Call.Input, step.Call.Reason})
			}
		}
	}
	slices.SortStableFunc(calls, func(a, b waitingCall) int { return a.Since.Compare(b.Since) })
	return calls, nil
}
