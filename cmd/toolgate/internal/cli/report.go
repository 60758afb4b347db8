package cli

import (
	"encoding/json"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/spend"
)

// conclude prints the answer, the cost and the way to go on, and returns the exit code.
func (a *app) conclude(v *view, flags *runFlags) error {
	stop := v.stop
	if flags.json {
		if err := a.stdout.json(newRunReport(stop, v.unknown)); err != nil {
			return err
		}
	} else if stop.Reason == journal.StopDone || stop.Reason == journal.StopMaxTokens {
		v.answer()
	}
	return a.showHowToGoOn(v, flags)
}

func (a *app) showHowToGoOn(v *view, flags *runFlags) error {
	stop, detail := v.stop, v.mask(v.stop.Detail)
	v.summary()
	resume := a.commandLine("resume", stop.Run)
	switch stop.Reason {
	case journal.StopDone:
	case journal.StopApproval:
		a.showHowToDecide(v.policy, stop.Run, stop.Pending)
		a.stderr.line(dim("Then: "), plain(resume))
	case journal.StopInput:
		a.stderr.line(plain(detail))
		a.stderr.line(dim("To answer: "), plain(resume+" MESSAGE"))
	case journal.StopCancelled:
		a.stderr.line(dim("To go on: "), plain(resume))
	case journal.StopError:
		a.stderr.line(red("error: "), plain(indent(detail, "  ")))
		a.stderr.line(dim("To try again: "), plain(resume))
	case journal.StopBudget:
		a.stderr.line(plain(detail))
		a.stderr.line(dim("Once the cap is raised (--budget sets the run's): "), plain(resume))
	default:
		a.stderr.line(plain(indent(detail, "  ")))
		a.stderr.line(dim("To go on: "), plain(resume))
	}
	return exit(exitCodeOf(stop.Reason))
}

// A runReport is what --json prints of a run.
type runReport struct {
	Run     string             `json:"run"`
	Stop    journal.StopReason `json:"stop"`
	Detail  string             `json:"detail,omitempty"`
	Text    string             `json:"text"`
	CostUSD *spend.USD         `json:"cost_usd"` // upper bounds included; null when unknown
	Cost    spend.Cost         `json:"cost"`
	// WithoutCacheUSD counts the replies from the response cache as if they had been paid for.
	WithoutCacheUSD *spend.USD   `json:"cost_without_cache_usd,omitempty"`
	Pending         []callReport `json:"pending"`
	Unknown         []callReport `json:"outcome_unknown"`
}

type callReport struct {
	ID     string          `json:"id"`
	Tool   string          `json:"tool"`
	Input  json.RawMessage `json:"input,omitempty"`
	Reason string          `json:"reason,omitempty"`
	Faults []journal.Fault `json:"faults,omitempty"` // the rules that ask
}

func newRunReport(stop *journal.Stop, unknown []*journal.Result) runReport {
	report := runReport{Run: stop.Run, Stop: stop.Reason, Detail: stop.Detail, Text: stop.Text,
		CostUSD: stop.Cost.Total(), Cost: stop.Cost, Pending: pendingReports(stop.Pending), Unknown: []callReport{}}
	if len(stop.Cached) > 0 {
		report.WithoutCacheUSD = toolgate.Result{Cost: stop.Cost, Cached: stop.Cached}.CostWithoutCache().Total()
	}
	for _, result := range unknown {
		report.Unknown = append(report.Unknown, callReport{ID: result.ID, Tool: result.Tool})
	}
	return report
}

func pendingReports(calls []journal.Call) []callReport {
	reports := make([]callReport, len(calls))
	for i, call := range calls {
		reports[i] = callReport{call.ID, call.Tool, call.Input, call.Reason, call.Faults}
	}
	return reports
}
