package timeline

import (
	"fmt"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/toolgate/toolgate/internal/escape"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/llm"
	"github.com/toolgate/toolgate/spend"
)

// Line is [escape.Text] on a single line.
func Line(text string) string { return strings.Join(strings.Fields(escape.Text(text)), " ") }

// Duration rounds a time to what a reader can use.
func Duration(elapsed journal.Duration) string {
	switch d := time.Duration(elapsed); {
	case d < time.Millisecond:
		return "<1 ms"
	case d < time.Second:
		return fmt.Sprintf("%d ms", d.Milliseconds())
	case d < time.Minute:
		return fmt.Sprintf("%.1f s", d.Seconds())
	default:
		return d.Round(time.Second).String()
	}
}

// Tokens describes a count of tokens.
func Tokens(t llm.Tokens) string {
	text := humanize.Comma(t.Prompt()) + " tokens in"
	if t.CacheRead > 0 {
		text += " (" + humanize.Comma(t.CacheRead) + " cached)"
	}
	return text + ", " + humanize.Comma(t.Output) + " out"
}

// Facts returns a step's time, tokens and cost, as far as it has them.
func (s *Step) Facts() []string {
	var facts []string
	if s.Elapsed > 0 {
		facts = append(facts, Duration(s.Elapsed))
	}
	if s.Attempt != nil {
		if usage := s.Attempt.Charge.Usage; usage != nil {
			facts = append(facts, Tokens(usage.Tokens))
		}
		facts = append(facts, s.Attempt.Charge.Cost.String())
	}
	var price spend.USD
	if s.Result != nil {
		price += s.Result.Price
	}
	if s.Call != nil && s.Call.External != nil {
		price += s.Call.External.Price
	}
	if price > 0 {
		facts = append(facts, "$"+price.String())
	}
	return facts
}

// Remarks returns what happened to a call on its way: repairs, approval and its guards' notes.
func (s *Step) Remarks() []string {
	var remarks []string
	if s.Call != nil && len(s.Call.Repaired) > 0 {
		remarks = append(remarks, "repaired: "+strings.Join(s.Call.Repaired, ", "))
	}
	if s.Waiting() {
		remarks = append(remarks, s.Call.Reason)
	}
	switch {
	case s.Call == nil || s.Call.Ruling() == s.Call.Verdict:
	case s.Call.External.AskedUser:
		remarks = append(remarks, "left to the client's own prompt: "+s.Call.Reason)
	default:
		remarks = append(remarks, "only observed: it would have been "+string(s.Call.Ruling()))
	}
	if d := s.Decision; d != nil {
		remark := "denied"
		if d.Approved {
			remark = "approved"
		}
		if d.By != "" {
			remark += " by " + d.By
		}
		remarks = append(remarks, strings.TrimSuffix(remark+": "+d.Reason, ": "))
	}
	for _, note := range s.Notes {
		remarks = append(remarks, note.Topic+": "+note.Text)
	}
	return remarks
}

// Tone says how to colour a status: good, bad, warn, busy or plain.
func Tone(status string) string {
	switch status {
	case "done", "ok", "approved":
		return "good"
	case "refused", "failed", "invalid", "error", "refusal", "denied":
		return "bad"
	case "running", "delivered", string(journal.StopClient):
		return "busy"
	case "", "dropped", "not_run", "cancelled":
		return "plain"
	}
	return "warn"
}
