package cli

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/toolgate/toolgate/journal"
)

func (a *app) deleteCommand() *cobra.Command {
	var olderThan age
	var dryRun bool
	cmd := &cobra.Command{
		Use:   "delete [RUN...]",
		Short: "Delete runs, by id or by age",
		Long: `Delete runs, by id or by age. What they spent stays in the ledger, and counts against caps.

--older-than goes by a run's last record, and keeps the runs that are in progress or wait for approval.`,
		Example:           "  toolgate runs delete run_5kq2hw7vj3tdn4xa\n  toolgate runs delete --older-than 90d --dry-run",
		ValidArgsFunction: a.completeRun(journal.Filter{}),
		RunE: func(cmd *cobra.Command, ids []string) error {
			ctx, byAge := cmd.Context(), olderThan > 0
			if byAge == (len(ids) > 0) {
				return usagef("either name the runs to delete, or give --older-than")
			}
			store, err := a.existingStore(ctx)
			if err != nil {
				return err
			}
			var filter journal.Filter
			if byAge {
				filter.Before = time.Now().Add(-time.Duration(olderThan))
			}
			deleted, kept := 0, 0
			for run, err := range selectRuns(ctx, store.Journal(), ids, filter) {
				switch {
				case err != nil:
				case byAge && (run.Updated.After(filter.Before) || run.Pending > 0 || run.Stop == journal.StopApproval):
					err = journal.ErrBusy
				case !dryRun:
					err = store.Journal().Delete(ctx, run.Run, run.Owner)
				}
				if byAge && errors.Is(err, journal.ErrBusy) {
					kept++
					continue
				} else if err != nil {
					return err
				}
				deleted++
				a.stdout.line(plain(run.Run))
			}
			outcome := "Deleted "
			if dryRun {
				outcome = "Would delete "
			}
			if outcome += count(deleted, "run"); kept > 0 {
				outcome += fmt.Sprintf("; kept %d in use or waiting for approval", kept)
			}
			a.stderr.line(dim(outcome + "."))
			return nil
		},
	}
	cmd.Flags().Var(&olderThan, "older-than", "delete the runs with no record for this long, such as 90d or 12h")
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "list the runs, and delete nothing")
	return cmd
}
