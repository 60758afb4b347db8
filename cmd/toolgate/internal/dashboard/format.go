package dashboard

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgate/toolgate/internal/escape"
	"github.com/toolgate/toolgate/internal/timeline"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/spend"
	"github.com/toolgate/toolgate/store"
)

const shownBytes = 16 << 10

// shown returns the start of a text that may be very long.
func shown(text string) string { return escape.Text(shortened(text, shownBytes)) }

func shortened(text string, bytes int) string {
	if len(text) <= bytes {
		return text
	}
	return fmt.Sprintf("%s\n[%s more; \"toolgate runs show --full\" prints it all]",
		strings.ToValidUTF8(text[:bytes], ""), humanize.IBytes(uint64(len(text)-bytes)))
}

// indented lays out JSON that is small enough to gain by it. Nothing is left out.
func indented(data json.RawMessage) string { return readable(data, jsontext.WithIndent("  ")) }

// brief leaves JSON that fits on a line as it is.
func brief(data json.RawMessage) string {
	if len(data) <= 60 {
		return readable(data)
	}
	return indented(data)
}

// readable undoes the escapes that JSON does not need, and then spells out only what could mislead.
func readable(data json.RawMessage, layout ...jsontext.Options) string {
	formatted := jsontext.Value(data).Clone()
	options := append(layout, jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(false), jsontext.PreserveRawStrings(false))
	if len(data) > shownBytes || formatted.Format(options...) != nil {
		return escape.Exact(string(data))
	}
	return escape.Exact(string(formatted))
}

// tone is [timeline.Tone], and also knows the states of keys and users.
func tone(status string) string {
	switch store.State(status) {
	case store.Active:
		return "good"
	case store.Revoked:
		return "plain"
	}
	return timeline.Tone(status)
}

// subject returns what a run is called: its prompt or, if that was not recorded, its tools.
func subject(run journal.Summary) string {
	switch {
	case run.Prompt != "":
		return timeline.Line(run.Prompt)
	case len(run.Tools) > 0:
		return "Calls to " + timeline.Line(strings.Join(run.Tools, ", "))
	}
	return "A conversation with no calls"
}

// shownStatus is [timeline.Status], except that a run whose calls have all been decided no longer needs approval.
func shownStatus(run journal.Summary) string {
	if run.Stop == journal.StopApproval && run.Pending == 0 {
		return "decided"
	}
	return timeline.Status(run)
}

func label(status string) string {
	switch status {
	case "approval", "pending":
		return "needs approval"
	case "input":
		return "needs a reply"
	case string(journal.StopClient):
		return "with the client"
	case "unknown":
		return "outcome unknown"
	}
	return strings.ReplaceAll(status, "_", " ")
}

// dollars rounds an amount to cents, or to four places if it is under a dollar.
func dollars(amount spend.USD) string {
	const tenThousandth = spend.Cent / 100
	step := spend.Cent
	switch {
	case amount < 0:
		return "−" + dollars(-amount)
	case amount > 0 && amount < tenThousandth:
		return "<$0.0001"
	case amount < 100*spend.Cent:
		step = tenThousandth
	}
	return "$" + ((amount + step/2) / step * step).String()
}

// roughCost is a cost as a list shows it. One that is in any doubt is given in full.
func roughCost(cost spend.Cost) string {
	if cost.Unknown || cost.UpperBound > 0 {
		return cost.String()
	}
	return dollars(cost.Exact)
}

// percent returns part of a whole, for the geometry of a chart.
func percent[N ~int64 | ~int](part, whole N) string {
	if whole <= 0 {
		return "0%"
	}
	return fmt.Sprintf("%.2f%%", min(100*float64(part)/float64(whole), 100))
}

func share(part, whole int64) string {
	return fmt.Sprintf("%.0f%%", 100*float64(part)/float64(max(whole, 1)))
}
