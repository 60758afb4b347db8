package timeline

import (
	"cmp"

	"github.com/tidwall/gjson"

	"github.com/toolgate/toolgate/journal"
)

// noteTitle returns what a note is shown under, or "" if it is not shown. Most of a chat's notes
// serve only its resume, or repeat what the step of a request or a call says.
func noteTitle(note *journal.Note) string {
	if note.Topic != journal.TopicChat {
		return cmp.Or(note.Topic, string(Note))
	}
	field := func(name string) string { return gjson.GetBytes(note.Data, name).Str }
	switch step, source := field("step"), field("source"); {
	case step == "end":
		return "conversation ended"
	case step == "message" && note.Text != "" && source != "model" && source != "code":
		return field("from") + " to " + cmp.Or(field("to"), "all")
	}
	return ""
}
