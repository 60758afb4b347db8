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
	"github.com/toolgate/toolgate/internal/external"
	"github.com/toolgate/toolgate/internal/textfile"
)

type auditFlags struct {
	contracts, context            []string
	timezone, errorPattern, tools string
	json, gateway                 bool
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

The exit code is 3 if a call would be refused or wait for approval, or a result would be withheld.
Otherwise it is 1 if something could not be read, or there was no conversation.`,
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
			return (&auditRun{app: a, auditor: auditor, json: flags.json, found: map[audit.Verdict]int{}, byRule: map[[2]string]int{}}).run(cmd.Context(), logs)
		},
	}
	cmd.Flags().StringArrayVar(&flags.contracts, "contracts", nil, "an APE `FILE` of contracts; repeatable")
	contextFlag(cmd, &flags.context)
	cmd.Flags().StringVar(&flags.timezone, "timezone", "", "the `ZONE` of dates, and of times with no offset (default UTC)")
	cmd.Flags().StringVar(&flags.errorPattern, "error-pattern", "", "a `REGEXP` that matches failed results which have no error flag (default: the config's, or "+external.DefaultErrorPattern+")")
	cmd.Flags().BoolVar(&flags.gateway, "gateway", false, "judge a turn's calls before any of their results, as the gateway does")
	cmd.Flags().StringVar(&flags.tools, "tools", "", "a JSON `FILE` of tool definitions, for conversations that have none")
	cmd.Flags().BoolVar(&flags.json, "json", false, "print a line of JSON for each finding")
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
	settings, err := cfg.ClientSettings()
	if err != nil {
		return nil, err
	}
	if flags.errorPattern != "" {
		settings.ErrorPattern, err = regexp.Compile(flags.errorPattern)
		if err != nil {
			return nil, usagef("--error-pattern: %v", err)
		}
	}
	auditor := &audit.Auditor{AsGateway: flags.gateway}
	auditor.Policy, err = external.NewPolicy(settings)
	if err != nil {
		return nil, usagef("%v", err)
	}
	if auditor.Policy.IsEmpty() && flags.tools == "" {
		return nil, usagef("there are no contracts to check; name a file of them with --contracts")
	}
	auditor.Context, err = cfg.RunContext(nil, flags.context)
	if err != nil {
		return nil, err
	}
	if flags.tools != "" {
		text, err := textfile.Read(flags.tools, maxRequestBytes)
		if err == nil {
			auditor.Tools, err = audit.ParseTools(text)
		}
		if err != nil {
			return nil, usagef("--tools %s: %v", flags.tools, err)
		}
		if err := auditor.CheckRules(); err != nil {
			return nil, config.APEFaults(err)
		}
	}
	return auditor, nil
}

// An auditRun prints reports and keeps their totals.
type auditRun struct {
	*app
	auditor *audit.Auditor
	json    bool

	conversations   int // so far, read or not
	audited, unread int
	calls           int
	found           map[audit.Verdict]int
	covered         bool
	byRule          map[[2]string]int // calls, by rule and tool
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
	case len(r.found) > 0:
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
	r.calls += report.Calls
	r.covered = r.covered || report.Covered
	for _, finding := range report.Findings {
		r.found[finding.Verdict]++
		r.countRules(finding)
		if r.json {
			r.stdout.json(struct {
				Conversation int `json:"conversation"`
				audit.Finding
				File string `json:"file"`
				Line int    `json:"line"`
			}{r.conversations, finding, name, report.Line})
			continue
		}
		spans := []span{dim(fmt.Sprintf("%s:%d: ", name, report.Line)),
			plain(fmt.Sprintf("conversation %d, call %d: ", r.conversations, finding.Call)), bold(excerpt(finding.Tool, 128))}
		switch finding.Verdict {
		case audit.Pending:
			spans = append(spans, yellow(" would wait for approval"), plain(": "+finding.Reason))
		case audit.Withheld:
			spans = append(spans, yellow(" would have its result withheld"))
		}
		for _, fault := range finding.Faults {
			spans = append(spans, plain("\n  "), red(fault.Rule), plain("  "+indent(fault.String(), "    ")))
		}
		r.stdout.line(spans...)
	}
}

// countRules counts a finding once under each rule that it breaks.
func (r *auditRun) countRules(finding audit.Finding) {
	counted := map[string]bool{}
	for _, fault := range finding.Faults {
		if !counted[fault.Rule] {
			counted[fault.Rule] = true
			r.byRule[[2]string{fault.Rule, finding.Tool}]++
		}
	}
}

func (r *auditRun) showTotals() {
	out := r.stdout
	if r.json {
		out = r.stderr
	}
	if len(r.byRule) > 0 {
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
	out.line(bold(fmt.Sprintf("%d of %s would be refused, in %s.", r.found[audit.Refused], count(r.calls, "call"), count(r.audited, "conversation"))))
	if n := r.found[audit.Pending]; n > 0 {
		out.line(plain(count(n, "call") + " would wait for approval."))
	}
	if n := r.found[audit.Withheld]; n > 0 {
		out.line(plain(count(n, "result") + " would be withheld."))
	}
	if r.calls == 0 && r.unread == 0 {
		r.warn("no tool call was found, so nothing was checked")
	} else if r.calls > 0 && !r.covered {
		r.warn("no call was to a tool that has a contract or a rule; compare the names")
	}
	if r.unread > 0 {
		r.stderr.line(red("error: "), plain(fmt.Sprintf("the audit is incomplete: %d could not be read", r.unread)))
	}
}
