package cli

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/toolgate/toolgate/internal/redact"
	"github.com/toolgate/toolgate/journal"
)

func (a *app) allCallsCommand() *cobra.Command {
	cmd := a.allCallsListCommand()
	cmd.Use, cmd.Short = "all-calls", "List, forget and release the calls that all_calls rules read"
	cmd.Example = `  toolgate all-calls list order_id=A-1001
  toolgate all-calls forget context.customer=c-17
  toolgate all-calls release run_5kq2hw7vj3tdn4xa toolu_01A`
	cmd.Args = cobra.NoArgs
	cmd.AddCommand(a.allCallsListCommand(), a.forgetCommand(), a.releaseCommand())
	return cmd
}

func (a *app) allCallsListCommand() *cobra.Command {
	var filter journal.CallFilter
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "list [FIELD=VALUE...]",
		Short: "List the kept calls, or those that hold some values",
		Long: `List the calls that are kept for rules that use all_calls. They stay when their runs are deleted or expire.

A call is listed once for each set of fields by which a rule finds it.`,
		Example: "  toolgate all-calls list order_id=A-1001",
		RunE: func(cmd *cobra.Command, pairs []string) (err error) {
			filter.Values, err = parseFieldValues(pairs)
			if err != nil {
				return err
			}
			return a.showIndexed(cmd.Context(), asJSON, "Found", func(store journal.IndexStore) ([]journal.IndexedCall, error) {
				return store.IndexedCalls(cmd.Context(), filter)
			})
		},
	}
	cmd.Flags().StringVar(&filter.Tool, "tool", "", "list only the calls to this `TOOL`")
	cmd.Flags().StringVar(&filter.Run, "run", "", "list only the calls of this `RUN`")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print a line of JSON for each call")
	return cmd
}

func (a *app) forgetCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "forget FIELD=VALUE...",
		Short: "Erase the kept calls that hold a value, such as a customer's id",
		Long: `Erase what "toolgate all-calls list FIELD=VALUE..." shows. Rules no longer count those calls.

The runs that made them are not changed. Delete them too, or a new or edited rule will find the calls again.
An entry that does not hold the value stays, so forgetting a customer does not reopen a rule on their orders.`,
		Example: "  toolgate all-calls forget context.customer=c-17",
		RunE: func(cmd *cobra.Command, pairs []string) error {
			values, err := parseFieldValues(pairs)
			if err != nil {
				return err
			}
			if len(values) == 0 {
				return usagef("say what to forget, such as context.customer=c-17")
			}
			return a.showIndexed(cmd.Context(), false, "Erased those fields of", func(store journal.IndexStore) ([]journal.IndexedCall, error) {
				return store.ForgetCalls(cmd.Context(), journal.CallFilter{Values: values})
			})
		},
	}
}

func (a *app) releaseCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "release RUN CALL",
		Short: "Stop counting a call that turned out not to have happened",
		Long: `Stop counting a call that turned out not to have happened, so that all_calls rules allow it again.

A call counts from when it is admitted, also if it failed or its outcome is unknown. Find out what happened first.`,
		Example: "  toolgate all-calls release run_5kq2hw7vj3tdn4xa toolu_01A",
		Args:    takes(2, 2),
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.showIndexed(cmd.Context(), false, "Released", func(store journal.IndexStore) ([]journal.IndexedCall, error) {
				return store.ReleaseCall(cmd.Context(), args[0], args[1])
			})
		},
	}
}

func parseFieldValues(pairs []string) (map[string]string, error) {
	values := map[string]string{}
	for _, pair := range pairs {
		name, text, ok := strings.Cut(pair, "=")
		if _, isRepeated := values[name]; !ok || name == "" || isRepeated {
			return nil, usagef("%q must be FIELD=VALUE, such as order_id=A-1001 or context.customer=c-17, with each field once", pair)
		}
		values[name] = text
	}
	return values, nil
}

// An indexedReport is a line of "all-calls --json".
type indexedReport struct {
	At     time.Time       `json:"at"`
	Policy string          `json:"policy,omitempty"`
	Tool   string          `json:"tool"`
	Run    string          `json:"run"`
	Call   string          `json:"call"`
	Fields json.RawMessage `json:"fields"`
	// Answered is false while the call has no result.
	Answered bool `json:"answered"`
}

// showIndexed prints the calls that act returns, and then how many there were.
func (a *app) showIndexed(ctx context.Context, asJSON bool, verb string, act func(journal.IndexStore) ([]journal.IndexedCall, error)) error {
	cfg, err := a.optionalConfig()
	if err != nil {
		return err
	}
	store, err := a.existingStore(ctx)
	if err != nil {
		return err
	}
	calls, err := act(store.Journal().(journal.IndexStore)) // all our stores are
	if err != nil {
		return err
	}
	list := table{headings: []string{"AT", "TOOL", "RUN", "CALL", "FIELDS"}}
	distinct := map[[2]any]bool{}
	for _, call := range calls {
		distinct[[2]any{call.Slot, call.Seq}] = true
		fields := keptFields(cfg.Policy(), call)
		if !asJSON {
			list.rows = append(list.rows, []string{call.At.Local().Format(time.DateTime), call.Tool, call.Run, call.ID, string(fields)})
		} else if err := a.stdout.json(indexedReport{call.At, call.Policy, call.Tool, call.Run, call.ID, fields, !call.Open}); err != nil {
			return err
		}
	}
	if len(list.rows) > 0 {
		a.stdout.table(list)
	}
	a.stderr.line(dim(verb + " " + count(len(distinct), "call") + "."))
	return nil
}

// keptFields masks each value in the place that it came from, since fields are redacted by name.
func keptFields(policy redact.Policy, call journal.IndexedCall) json.RawMessage {
	fields := map[string]json.RawMessage{}
	maps.Copy(fields, call.Input)
	maps.Copy(fields, call.Same)
	for name, value := range fields {
		path := strings.Split(name, ".")
		for _, part := range slices.Backward(path) {
			value, _ = json.Marshal(map[string]json.RawMessage{part: value}) // it was read as JSON
		}
		value = policy.JSON(value)
		for _, part := range path {
			var object map[string]json.RawMessage
			if json.Unmarshal(value, &object) == nil { // or all of it has been masked
				value = object[part]
			}
		}
		fields[name] = value
	}
	encoded, _ := json.Marshal(fields)
	return encoded
}
