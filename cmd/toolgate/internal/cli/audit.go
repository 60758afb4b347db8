package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"regexp"
	"slices"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/toolgate/toolgate/cmd/toolgate/internal/audit"
	"github.com/toolgate/toolgate/internal/config"
	"github.com/toolgate/toolgate/internal/review"
	"github.com/toolgate/toolgate/internal/textfile"
)

type auditFlags struct {
	contracts, context            []string
	timezone, errorPattern, tools string
	json                          bool
}

func (a *app) auditCommand() *cobra.Command {
	var flags auditFlags
	cmd := &cobra.Command{
		Use:   "audit --contracts FILE LOG...",
		Short: "Find the calls in recorded conversations that the gate would refuse",
		Long: `Find the calls in recorded conversations that the gate would refuse. Nothing is run.

A LOG is JSON Lines, one conversation or an array of them; - reads stdin. A conversation is an
array of messages, or an object with "messages", in Claude's form or OpenAI's. The object may also
have "tools", whose schemas are then enforced, and its own "context".

The exit code is 3 if a call is refused, and otherwise 1 if something could not be read or
there was no conversation.`,
		Example: `  toolgate audit --contracts refunds.ape --context now=2027-01-02T09:00:00Z chats.jsonl
  gunzip -c chats.jsonl.gz | toolgate audit --contracts refunds.ape --json -`,
		RunE: func(cmd *cobra.Command, logs []string) error {
			if len(logs) == 0 && a.stdin.terminal {
				return usagef("a log is missing: %s", cmd.UseLine())
			} else if len(logs) == 0 {
				logs = []string{"-"}
			}
			auditor, err := a.newAuditor(flags)
			if err != nil {
				return err
			}
			return (&auditRun{app: a, auditor: auditor, json: flags.json, byRule: map[[2]string]int{}}).run(cmd.Context(), logs)
		},
	}
	cmd.Flags().StringArrayVar(&flags.contracts, "contracts", nil, "an APE `FILE` of contracts; repeatable")
	contextFlag(cmd, &flags.context)
	cmd.Flags().StringVar(&flags.timezone, "timezone", "", "the `ZONE` of dates, and of times with no offset (default UTC)")
	cmd.Flags().StringVar(&flags.errorPattern, "error-pattern", review.DefaultErrorPattern, "a `REGEXP` that matches failed results in OpenAI's form")
	cmd.Flags().StringVar(&flags.tools, "tools", "", "a JSON `FILE` of tool definitions, for conversations that have none")
	cmd.Flags().BoolVar(&flags.json, "json", false, "print a line of JSON for each refusal")
	cmd.MarkFlagFilename("contracts", "ape")
	return cmd
}

// newAuditor reads a config only if one is named, or if there are no contracts without it.
func (a *app) newAuditor(flags auditFlags) (*audit.Auditor, error) {
	path := a.configPath
	if len(flags.contracts)+len(a.apeFiles) == 0 && a.hasConfig() {
		path = a.configFile()
	}
	cfg, err := config.Load(path)
	if err != nil {
		return nil, err
	}
	if flags.timezone != "" {
		if err := cfg.Timezone.UnmarshalText([]byte(flags.timezone)); err != nil {
			return nil, usagef("--timezone: %v", err)
		}
	}
	if err := cfg.AddContracts(slices.Concat(flags.contracts, a.apeFiles)...); err != nil {
		return nil, err
	}
	auditor := &audit.Auditor{Binder: review.NewBinder(cfg.Program())}
	if auditor.Binder.IsEmpty() && flags.tools == "" {
		return nil, usagef("there are no contracts to check; name a file of them with --contracts")
	}
	if auditor.Context, err = cfg.RunContext(nil, flags.context); err != nil {
		return nil, err
	}
	if auditor.ErrorPattern, err = regexp.Compile(flags.errorPattern); err != nil {
		return nil, usagef("--error-pattern: %v", err)
	}
	if flags.tools != "" {
		text, err := textfile.Read(flags.tools, maxRequestBytes)
		if err == nil {
			auditor.Tools, err = audit.ParseTools(text)
		}
		if err = cmp.Or(err, auditor.Binder.Bind(auditor.Tools).Err); err != nil {
			return nil, usagef("--tools %s: %v", flags.tools, err)
		}
	}
	return auditor, nil
}

// An auditRun prints reports and keeps their totals.
type auditRun struct {
	*app
	auditor *audit.Auditor
	json    bool

	conversations            int // so far, read or not
	audited, unread          int
	calls, refused, withheld int
	covered                  bool
	byRule                   map[[2]string]int // calls, by rule and tool
}

func (r *auditRun) run(ctx context.Context, logs []string) error {
	for _, name := range logs {
		if name != "-" && !exists(name) {
			return usagef("the log %s does not exist", name)
		}
	}
	for _, name := range logs {
		if err := r.read(ctx, name); err != nil {
			return err
		}
	}
	if r.audited+r.unread == 0 { // in CI, an export that failed must not pass for a clean one
		return errors.New("there is no conversation to audit: every log is empty")
	}
	r.showTotals()
	switch {
	case r.refused > 0:
		return exit(exitRefused)
	case r.unread > 0:
		return exit(exitFailed)
	}
	return nil
}

func (r *auditRun) read(ctx context.Context, name string) error {
	var log io.Reader = r.stdin.reader
	if name == "-" {
		name = "stdin"
	} else if file, err := os.Open(name); err != nil {
		r.unread++
		r.stderr.line(red("error: "), plain(err.Error()))
		return nil
	} else {
		defer file.Close()
		log = file
	}
	for report := range r.auditor.Log(ctx, log) {
		if _, lacking := errors.AsType[*audit.ContextError](report.Err); lacking && r.audited == 0 {
			return usagef(`%v; give each with --context KEY=VALUE, or in each conversation's "context"`, report.Err)
		}
		if r.show(name, report); r.stdout.failure() != nil {
			return exit(exitFailed)
		}
		r.conversations++
	}
	return ctx.Err()
}

func (r *auditRun) show(name string, report audit.Report) {
	if report.Err != nil {
		r.unread++
		r.stderr.line(bold(fmt.Sprintf("%s:%d: ", name, report.Line)), red("error: "),
			plain(fmt.Sprintf("line %d (conversation %d) was not audited: %v", report.Line, r.conversations, report.Err)))
	} else {
		r.audited++
	}
	r.calls, r.refused, r.withheld = r.calls+report.Calls, r.refused+len(report.Refusals), r.withheld+report.Withheld
	r.covered = r.covered || report.Covered
	for _, refusal := range report.Refusals {
		spans := []span{dim(fmt.Sprintf("%s:%d: ", name, report.Line)),
			plain(fmt.Sprintf("conversation %d, call %d: ", r.conversations, refusal.Call)), bold(excerpt(refusal.Tool, 128))}
		counted := map[string]bool{}
		for _, fault := range refusal.Faults {
			spans = append(spans, plain("\n  "), red(fault.Rule), plain("  "+indent(fault.String(), "    ")))
			if !counted[fault.Rule] {
				counted[fault.Rule] = true
				r.byRule[[2]string{fault.Rule, refusal.Tool}]++
			}
		}
		if !r.json {
			r.stdout.line(spans...)
			continue
		}
		r.stdout.json(struct {
			Conversation int `json:"conversation"`
			audit.Refusal
			File string `json:"file"`
			Line int    `json:"line"`
		}{r.conversations, refusal, name, report.Line})
	}
}

func (r *auditRun) showTotals() {
	out := r.stdout
	if r.json {
		out = r.stderr
	}
	if r.refused > 0 {
		totals := table{headings: []string{"RULE", "TOOL", "CALLS"}, right: []int{2}}
		for _, key := range slices.SortedFunc(maps.Keys(r.byRule), func(a, b [2]string) int {
			return cmp.Or(r.byRule[b]-r.byRule[a], slices.Compare(a[:], b[:]))
		}) {
			totals.rows = append(totals.rows, []string{key[0], key[1], strconv.Itoa(r.byRule[key])})
		}
		out.line()
		out.table(totals)
		out.line()
	}
	out.line(bold(fmt.Sprintf("%d of %s would be refused, in %s.", r.refused, count(r.calls, "call"), count(r.audited, "conversation"))))
	if r.withheld > 0 {
		out.line(plain(count(r.withheld, "result") + " broke a contract and stayed out of the history."))
	}
	if r.calls == 0 && r.unread == 0 {
		r.warn("no tool call was found, so nothing was checked")
	} else if r.calls > 0 && !r.covered {
		r.warn("no call was to a tool that has a contract; compare the names")
	}
	if r.unread > 0 {
		r.stderr.line(red("error: "), plain(fmt.Sprintf("the audit is incomplete: %d could not be read", r.unread)))
	}
}
