package dashboard

import (
	"encoding/json"
	"maps"
	"slices"

	"github.com/toolgate/toolgate/internal/timeline"
	"github.com/toolgate/toolgate/journal"
)

// A card shows this many of the calls before its own, and this much of each input and result.
const shownLookups, lookupBytes = 8, 2 << 10

// briefingOf returns what led to a waiting call. A client's conversation may not be recorded, so its
// briefing is stored with the call. Any other run has it in its steps.
func briefingOf(run *timeline.Run, waiting *timeline.Step) *journal.Briefing {
	if run.Via != "" {
		return waiting.Request.Briefing
	}
	briefing := new(journal.Briefing)
	for _, step := range run.Steps[:slices.Index(run.Steps, waiting)] {
		switch {
		case step.Kind == timeline.Message && step.Thread == "" && step.Text != "": // a sub-agent's task is not the user's
			briefing.UserMessage = step.Text
		case step.Reply != nil && step.Thread == waiting.Thread:
			briefing.Remark = step.Text
		case step.Ran() && step.Result != nil && !step.Dropped:
			lookup := journal.Lookup{Tool: step.Call.Tool,
				Input: shortened(string(step.Call.Input), lookupBytes), Output: shortened(step.Result.Block.Text(), lookupBytes)}
			briefing.Lookups = append(briefing.Lookups, lookup)
		}
	}
	briefing.Lookups = briefing.Lookups[max(len(briefing.Lookups)-shownLookups, 0):]
	return briefing
}

// A field is one value of a run's context, written as a filter on runs takes it.
type field struct{ Name, Value string }

func fieldsOf(context journal.Context) (fields []field) {
	for _, name := range slices.Sorted(maps.Keys(context)) {
		text, isText := context[name].(string)
		if !isText {
			data, _ := json.Marshal(context[name]) // it came from JSON
			text = string(data)
		}
		fields = append(fields, field{name, text})
	}
	return fields
}
