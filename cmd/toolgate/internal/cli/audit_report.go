package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"

	"github.com/toolgate/toolgate/cmd/toolgate/internal/audit"
	"github.com/toolgate/toolgate/cmd/toolgate/internal/draft"
	"github.com/toolgate/toolgate/cmd/toolgate/internal/logs"
	"github.com/toolgate/toolgate/journal"
)

// An auditRun prints reports and keeps their totals.
type auditRun struct {
	*app
	auditor *audit.Auditor
	json    bool
	draft   *draft.Draft // nil unless one is asked for

	conversations   int // so far, read or not
	audited, unread int
	calls           int
	found           map[audit.Verdict]int
	covered         bool
	byRule          map[[2]string]int // calls, by rule and tool
	byTool          map[string]*toolTotals
	otherFiles      []string
}

type toolTotals struct{ calls, failed, malformed int }

func (a *app) newAuditRun(auditor *audit.Auditor, flags auditFlags) *auditRun {
	r := &auditRun{app: a, auditor: auditor, json: flags.json, found: map[audit.Verdict]int{}, byRule: map[[2]string]int{}, byTool: map[string]*toolTotals{}}
	if flags.draft {
		r.draft = draft.New()
	}
	return r
}

func (r *auditRun) run(ctx context.Context, files []logs.File) error {
	for report := range r.auditor.Audit(ctx, files) {
		if _, lacking := errors.AsType[*audit.ContextError](report.Err); lacking && r.audited == 0 {
			return usagef(`%v; give each with --context KEY=VALUE, or in each conversation's "context"`, report.Err)
		}
		if r.add(report); r.stdout.failure() != nil {
			return exit(exitFailed)
		}
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if n := len(r.otherFiles); n > 0 {
		r.warn(fmt.Sprintf("passed over %s with no conversation, such as %s", count(n, "file"), r.otherFiles[0]))
	}
	if r.audited+r.unread == 0 { // in CI, an export that failed must not pass for a clean one
		return errors.New("there is no conversation to audit: the logs are empty, or have no messages")
	}
	if r.draft != nil {
		return r.showDraft()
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

func (r *auditRun) add(report audit.Report) {
	place := fmt.Sprintf("%s:%d: ", report.File, report.Line)
	switch {
	case report.IsOtherFile:
		r.otherFiles = append(r.otherFiles, report.File)
		return
	case report.Err != nil:
		r.unread++
		r.stderr.line(bold(place), red("error: "),
			plain(fmt.Sprintf("line %d (conversation %d) was not audited: %v", report.Line, r.conversations, report.Err)))
	case report.Incomplete != "":
		r.audited++
		r.unread++
		r.stderr.line(bold(place), red("error: "),
			plain(fmt.Sprintf("conversation %d was audited only in part: %s", r.conversations, report.Incomplete)))
	default:
		r.audited++
	}
	if report.LacksStart {
		r.warn(fmt.Sprintf("%sconversation %d is judged without its earlier records, which are too far back; sort the log by conversation", place, r.conversations))
	}
	r.covered = r.covered || report.Covered
	r.countCalls(report.Steps)
	if r.draft != nil {
		r.draft.Add(report.Steps)
	} else {
		for _, finding := range report.Findings {
			r.found[finding.Verdict]++
			r.countRules(finding)
			r.show(finding, report.Steps[finding.Call].Place)
		}
	}
	r.conversations++
}

func (r *auditRun) show(finding audit.Finding, place logs.Place) {
	if r.json {
		r.stdout.json(struct {
			Conversation int `json:"conversation"`
			audit.Finding
			File string `json:"file"`
			Line int    `json:"line"`
		}{r.conversations, finding, place.File, place.Line})
		return
	}
	spans := []span{dim(fmt.Sprintf("%s:%d: ", place.File, place.Line)),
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

func (r *auditRun) countCalls(steps []audit.Step) {
	for _, step := range steps {
		if step.IsRepeat {
			continue
		}
		r.calls++
		totals := r.byTool[step.Tool]
		if totals == nil {
			totals = &toolTotals{}
			r.byTool[step.Tool] = totals
		}
		totals.calls++
		if step.Status != "" && step.Status != journal.StatusOK {
			totals.failed++
		}
		if step.IsMalformed {
			totals.malformed++
		}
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
	hasRules := !r.auditor.Policy.IsEmpty()
	totals := r.ruleTable()
	if !hasRules {
		totals = r.toolTable()
	}
	if len(totals.rows) > 0 {
		if len(r.found) > 0 {
			out.line()
		}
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
	switch {
	case r.calls == 0 && r.unread == 0:
		r.warn("no tool call was found, so nothing was checked")
	case r.calls > 0 && !hasRules:
		r.stderr.line(dim("There are no contracts, so only the schemas of tool definitions were checked. Add --draft to get contracts to start from."))
	case r.calls > 0 && !r.covered:
		r.warn("no call was to a tool that has a contract or a rule; compare the names")
	}
	r.showUnread()
}

func (r *auditRun) showUnread() {
	if r.unread > 0 {
		r.stderr.line(red("error: "), plain(fmt.Sprintf("the audit is incomplete: %d could not be read", r.unread)))
	}
}

func (r *auditRun) ruleTable() table {
	totals := table{headings: []string{"RULE", "TOOL", "CALLS"}, right: []int{2}}
	for _, key := range slices.SortedFunc(maps.Keys(r.byRule), func(a, b [2]string) int {
		return cmp.Or(r.byRule[b]-r.byRule[a], slices.Compare(a[:], b[:]))
	}) {
		totals.rows = append(totals.rows, []string{key[0], key[1], strconv.Itoa(r.byRule[key])})
	}
	return totals
}

func (r *auditRun) toolTable() table {
	totals := table{headings: []string{"TOOL", "CALLS", "FAILED", "SCHEMA FAULTS"}, right: []int{1, 2, 3}}
	for _, tool := range slices.SortedFunc(maps.Keys(r.byTool), func(a, b string) int {
		return cmp.Or(r.byTool[b].calls-r.byTool[a].calls, cmp.Compare(a, b))
	}) {
		t := r.byTool[tool]
		totals.rows = append(totals.rows, []string{excerpt(tool, 128), strconv.Itoa(t.calls), strconv.Itoa(t.failed), strconv.Itoa(t.malformed)})
	}
	return totals
}

func (r *auditRun) showDraft() error {
	r.showUnread()
	if r.calls == 0 {
		return errors.New("no tool call was found, so there is nothing to draft")
	}
	source, err := r.draft.Source()
	if err != nil {
		return err
	}
	if _, err := io.WriteString(r.stdout, source); err != nil || r.unread > 0 {
		return exit(exitFailed)
	}
	return nil
}
