package cli

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/internal/config"
	"github.com/toolgate/toolgate/internal/redact"
	"github.com/toolgate/toolgate/internal/timeline"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/llm"
)

// A view draws a run's events as they happen.
//
// Text in progress may yet be retracted, so it streams to stdout only if that is a terminal.
// Otherwise it streams to stderr, and stdout gets the answer once it is final.
type view struct {
	stdout, stderr *screen
	live           *screen // where text streams; nil if it is held back
	model          string  // if set, it heads the output with the run's id, which a resume needs even after a crash

	mu        sync.Mutex
	policy    redact.Policy   // with the values that the run has shown so far
	held      strings.Builder // the reply in progress, if it cannot stream
	streamed  bool            // some text has been shown
	thinking  bool
	announced string // the id of the call on the last line
	attempts  int
	tokens    llm.Tokens
	unknown   []*journal.Result // calls that may or may not have taken effect
	stop      *journal.Stop
}

// newView returns a view. With asJSON, it leaves stdout alone.
func (a *app) newView(cfg *config.Config, asJSON bool) *view {
	v := &view{stdout: a.stdout, stderr: a.stderr, live: a.stderr, policy: cfg.Policy()}
	if len(cfg.Redact) > 0 { // a value is known to be a field's only once the reply's calls have come
		v.live = nil
	} else if a.stdout.terminal && !asJSON {
		v.live = a.stdout
	} else if !a.stdout.terminal && sameFile(a.stdout.file, a.stderr.file) {
		v.live = nil
	}
	return v
}

func sameFile(a, b *os.File) bool {
	infoA, errA := a.Stat()
	infoB, errB := b.Stat()
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}

// learn has the values that named fields have in the records masked from now on.
func (v *view) learn(records ...journal.Record) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.policy = timeline.Learn(v.policy, records...)
}

func (v *view) mask(text string) string {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.policy.Text(text)
}

func (v *view) show(e toolgate.Event) {
	v.mu.Lock()
	defer v.mu.Unlock()
	// A piece of text may end inside a value, and the stop holds the answer, which is exact.
	if e.Kind != journal.KindText && e.Kind != journal.KindThinking && e.Kind != journal.KindStop {
		v.policy = timeline.Learn(v.policy, e)
		e = timeline.RedactRecord(v.policy, e)
	}
	switch e.Kind {
	case journal.KindStart:
		if v.model != "" {
			v.progress(dim(e.Start.Run + " · " + v.model))
		}
	case journal.KindText:
		v.text(e)
	case journal.KindThinking:
		if !v.thinking {
			v.thinking = true
			v.progress(dim("  thinking…"))
		}
	case journal.KindRetract:
		if v.held.Reset(); v.live != nil {
			v.progress(yellow("  ↺ "), dim("disregard that reply: "+excerpt(e.Text, 200)))
		}
	case journal.KindReply:
		v.endReply(e.Reply)
	case journal.KindAttempt:
		v.addUsage(e.Attempt)
	case journal.KindCall:
		v.call(e.Call)
	case journal.KindResult:
		v.result(e.Result)
	case journal.KindNote:
		if e.Note.Text != "" {
			v.progress(yellow("  ! "), dim(excerpt(e.Note.Text, 300)))
		}
	case journal.KindAmend:
		v.progress(yellow("  ! "), dim(excerpt(e.Text, 300)))
	case journal.KindStop:
		v.endText()
		v.stop = e.Stop
	}
}

func (v *view) text(e toolgate.Event) {
	text := strings.TrimSuffix(e.Text, "\r") // its line feed may be in the next piece
	switch {
	case e.Thread != "": // a sub-agent's answer is shown as its call's result
		return
	case v.live == nil:
		v.held.WriteString(text)
	case v.live == v.stdout:
		v.live.print(plain(text))
	default:
		v.live.print(dim(text))
	}
	v.streamed, v.announced = true, ""
}

func (v *view) endText() {
	if v.live != nil {
		v.live.endLine()
	}
}

func (v *view) endReply(reply *llm.Reply) {
	v.endText()
	if reply.StopReason == llm.StopToolUse { // otherwise it is the answer, which comes last
		v.stderr.text(v.policy.Text(v.held.String()))
	}
	v.held.Reset()
	v.thinking = false
}

// answer prints the run's final text, unless it has streamed to stdout.
func (v *view) answer() {
	if v.live != v.stdout || !v.streamed {
		v.stdout.text(v.stop.Text)
	}
}

func (v *view) progress(spans ...span) {
	v.endText()
	v.stderr.endLine()
	v.stderr.line(spans...)
	v.announced = ""
}

func (v *view) call(call *journal.Call) {
	if v.announced != call.ID {
		name := excerpt(call.Tool, 64)
		v.progress(dim("  → "), bold(name), plain(" "+excerpt(compact(call.Input), v.stderr.width()-len(name)-6)))
	}
	switch call.Verdict {
	case journal.Refused:
		v.progress(red("    ✗ refused"))
		v.faults(call.Faults)
	case journal.Pending:
		v.progress(yellow("    ? "), plain(call.Reason))
	}
	if len(call.Repaired) > 0 {
		v.progress(yellow("    ! "), dim("repaired "+excerpt(strings.Join(call.Repaired, ", "), 200)))
	}
	v.announced = call.ID
}

func (v *view) faults(faults []journal.Fault) {
	for _, fault := range faults {
		v.progress(plain("      " + indent(fault.String(), "      ")))
	}
}

func (v *view) result(r *journal.Result) {
	name := ""
	if v.announced != r.ID { // other lines have come between
		name = excerpt(r.Tool, 64) + ": "
	}
	switch text := r.Block.Text(); r.Status {
	case journal.StatusRefused: // shown with its verdict
	case journal.StatusOK:
		took := elapsed(time.Duration(r.Elapsed))
		v.progress(green("    ✓ "), plain(name), dim(excerpt(cmp.Or(text, "done"), v.stderr.width()-len(name)-len(took)-7)+took))
	case journal.StatusUnknown:
		v.unknown = append(v.unknown, r)
		v.progress(yellow("    ! "+name+"outcome unknown"), plain(": "+whyUnknown(text)))
	case journal.StatusInvalid:
		v.progress(red("    ✗ " + name + "it ran, but its result is withheld"))
		v.faults(r.Faults)
	case journal.StatusFailed:
		v.progress(red("    ✗ "+name+"failed"), plain(": "+excerpt(text, 400)))
	default:
		v.progress(red("    ✗ "), plain(name+excerpt(text, 400)))
	}
}

func (v *view) addUsage(attempt *journal.Attempt) {
	v.attempts++
	if usage := attempt.Charge.Usage; usage != nil {
		v.tokens.Input += usage.Prompt()
		v.tokens.Output += usage.Output
	}
}

// summary prints how the run ended and what it has cost.
func (v *view) summary() {
	outcome := yellow("stopped")
	switch v.stop.Reason {
	case journal.StopDone:
		outcome = green("done")
	case journal.StopApproval:
		outcome = yellow("waiting for approval")
	case journal.StopCancelled:
		outcome = yellow("interrupted")
	case journal.StopError:
		outcome = red("failed")
	default:
		outcome.text += " (" + string(v.stop.Reason) + ")"
	}
	facts := []string{"", "cost " + v.stop.Cost.String()}
	if len(v.stop.Cached) > 0 {
		facts = append(facts, toolgate.Result{Cost: v.stop.Cost, Cached: v.stop.Cached}.CostWithoutCache().String()+" without the response cache")
	}
	if v.tokens.Input > 0 {
		facts = append(facts, fmt.Sprintf("%d tokens in, %d out", v.tokens.Input, v.tokens.Output))
	}
	if v.streamed || v.attempts > 0 {
		v.stderr.line()
	}
	v.stderr.line(outcome, dim(strings.Join(append(facts, v.stop.Run), " · ")))
	for _, r := range v.unknown {
		v.stderr.line(yellow("outcome unknown: "), plain(fmt.Sprintf("%s (%s) may or may not have taken effect. Check before it is called again.", r.Tool, r.ID)))
	}
}

// elapsed shows a duration only when it is long enough to notice.
func elapsed(d time.Duration) string {
	if d < 100*time.Millisecond {
		return ""
	}
	return "  " + d.Round(100*time.Millisecond).String()
}

func compact(value json.RawMessage) string {
	var out bytes.Buffer
	if json.Compact(&out, value) != nil {
		return string(value)
	}
	return out.String()
}
