package cli

import (
	"context"
	"iter"
	"reflect"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/toolgate/toolgate/internal/timeline"
	"github.com/toolgate/toolgate/journal"
)

func (a *app) runsCommand() *cobra.Command {
	var flags filterFlags
	var asJSON, asCSV bool
	cmd := &cobra.Command{
		Use:   "runs",
		Short: "List runs, newest first; show, export or delete them",
		Long: `List runs, newest first; show, export or delete them.

What is shown or exported has secrets masked, and the fields that the config lists under redact.

Those fields match whole and at any depth, ignoring case, spaces, - and _, in JSON, XML, CSV and
text such as "email=...". Their values are masked elsewhere in the run too, from three bytes up.
--search reads the first 200 bytes of a prompt.`,
		Example: "  toolgate runs\n  toolgate runs --refused --since 2027-01-01\n  toolgate runs show run_5kq2hw7vj3tdn4xa",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			source, err := a.openRuns(cmd.Context())
			if err != nil {
				return err
			}
			filter := flags.filter()
			if (asJSON || asCSV) && !cmd.Flags().Changed("limit") {
				filter.Limit = 0
			}
			if asCSV {
				return timeline.WriteCSV(a.stdout, source.All(cmd.Context(), filter))
			}
			runs, err := source.List(cmd.Context(), filter)
			switch {
			case err != nil:
				return err
			case asJSON:
				return a.stdout.json(runs)
			case len(runs) == 0:
				a.stderr.line(dim("No runs."))
				return nil
			}
			a.stdout.table(runsTable(runs, a.stdout.width()))
			if len(runs) == filter.Limit {
				a.stderr.line(dim("These are the newest; --limit 0 lists all."))
			}
			return nil
		},
	}
	flags.register(cmd, 20, "list at most `N` runs; 0, --json or --csv lists all")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the list as JSON")
	cmd.Flags().BoolVar(&asCSV, "csv", false, "print the list as CSV")
	cmd.MarkFlagsMutuallyExclusive("json", "csv")
	cmd.AddCommand(a.showCommand(), a.statsCommand(), a.exportCommand(), a.testCommand(), a.deleteCommand())
	return cmd
}

func runsTable(runs []journal.Summary, width int) table {
	t := table{headings: []string{"RUN", "STARTED", "STOP", "CALLS", "REFUSED", "COST", "ABOUT"}, right: []int{3, 4, 5}}
	for _, run := range runs {
		t.rows = append(t.rows, []string{run.Run, run.Started.Local().Format("2006-01-02 15:04"), timeline.Status(run),
			strconv.Itoa(run.Calls), strconv.Itoa(run.Refused), timeline.Cost(run).String(), excerpt(timeline.Subject(run), min(width-79, 60))})
	}
	return t
}

// openRuns reads the store through the config's redaction. A config that cannot be read is an
// error, since it may name fields to mask.
func (a *app) openRuns(ctx context.Context) (*timeline.Source, error) {
	store, err := a.existingStore(ctx)
	if err != nil {
		return nil, err
	}
	cfg, err := a.optionalConfig()
	if err != nil {
		return nil, err
	}
	return &timeline.Source{Journal: store.Journal(), Policy: cfg.Policy()}, nil
}

// readRun returns a run, redacted.
func (a *app) readRun(ctx context.Context, id string) (*timeline.Run, error) {
	source, err := a.openRuns(ctx)
	if err != nil {
		return nil, err
	}
	run, err := source.Run(ctx, id)
	return run, a.withHowToList(err)
}

// filterFlags select runs.
type filterFlags struct {
	stated  journal.Filter
	stop    choice
	started period
}

func (f *filterFlags) register(cmd *cobra.Command, limit int, limitUsage string) {
	f.stop.among = timeline.Statuses
	cmd.Flags().IntVarP(&f.stated.Limit, "limit", "n", limit, limitUsage)
	cmd.Flags().StringVar(&f.stated.Text, "search", "", "only the runs with each word of this `TEXT` in their id or their prompt")
	cmd.Flags().StringVar(&f.stated.Owner, "owner", "", "only the runs of this `OWNER`")
	f.stop.register(cmd, "stop", "only the runs that stopped for this `REASON`, or are running or stalled")
	cmd.Flags().BoolVar(&f.stated.Pending, "pending", false, "only the runs that are waiting for approval")
	cmd.Flags().BoolVar(&f.stated.Refused, "refused", false, "only the runs that had a call refused")
	cmd.Flags().StringVar(&f.stated.Tool, "tool", "", "only the runs that called this `TOOL`")
	cmd.Flags().StringVar(&f.stated.Rule, "rule", "", "only the runs in which a call or a result broke this `RULE`")
	cmd.Flags().Var((*pairs)(&f.stated.Context), "context", "only the runs whose context has had this `KEY=VALUE`; repeatable")
	f.started.register(cmd)
}

func (f *filterFlags) filter() journal.Filter {
	filter := f.stated
	filter.Limit = max(filter.Limit, 0)
	timeline.SelectStatus(&filter, f.stop.value)
	filter.Since, filter.Before = f.started.bounds()
	return filter
}

// selectRuns yields the runs that are named or, if none is, those that the filter selects.
func selectRuns(ctx context.Context, store journal.Store, ids []string, filter journal.Filter) iter.Seq2[journal.Summary, error] {
	if len(ids) == 0 {
		return timeline.Summaries(ctx, store, filter)
	}
	return func(yield func(journal.Summary, error) bool) {
		if !reflect.ValueOf(filter).IsZero() {
			yield(journal.Summary{}, usagef("either name runs or select them with flags, not both"))
			return
		}
		runs := make([]journal.Summary, len(ids))
		for i, id := range ids { // all of them first, so that a mistyped one stops the command before it acts
			var err error
			if runs[i], err = timeline.Find(ctx, store, id); err != nil {
				yield(journal.Summary{}, err)
				return
			}
		}
		for _, run := range runs {
			if !yield(run, nil) {
				return
			}
		}
	}
}
