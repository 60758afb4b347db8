package origin

import (
	"fmt"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/journal"
)

// mostExplained is how many values an approver is told about.
const mostExplained = 5

// A doubt is a value that a rule asked about, and that was not said or not trusted.
type doubt struct {
	text string
	view *View
}

func (w *View) noteDoubt(text string, passed bool) bool {
	w.asked = true
	if !passed && len(w.doubts) < mostExplained {
		w.doubts = append(w.doubts, doubt{text, w})
	}
	return passed
}

// ForgetDoubts begins a new check of a call. See [Explain].
func ForgetDoubts(history *journal.History) { indexOf(history).doubts = nil }

// Explain says where the values first appeared that rules have found to be not said or not trusted
// since [ForgetDoubts]. It returns "" if there are none. It names only values from the call's input,
// so it reveals nothing of the context or the history. A rule may stop at the first address that
// fails, so the input's other untrusted addresses are named too.
func Explain(history *journal.History, input []byte) string {
	x := indexOf(history)
	if len(x.doubts) == 0 {
		return ""
	}
	texts := Strings(input)
	inInput, addresses := documentOf(texts), Addresses(texts...)
	var values []string
	add := func(text string) {
		if !slices.ContainsFunc(values, func(other string) bool { return strings.EqualFold(other, text) }) {
			values = append(values, text)
		}
	}
	for _, d := range x.doubts {
		if slices.Contains(addresses, d.text) || inInput.has(newValue(d.text)) {
			add(d.text)
		}
	}
	for i := 0; i < len(addresses) && len(values) <= mostExplained; i++ {
		if !x.doubts[0].view.isTrusted(newValue(addresses[i])) {
			add(addresses[i])
		}
	}
	var sentences []string
	for _, text := range values[:min(len(values), mostExplained)] {
		sentences = append(sentences, fmt.Sprintf("%.100q first appeared in %s.", text, x.describe(x.firstAppearance(newValue(text)))))
	}
	if len(values) > mostExplained {
		sentences = append(sentences, "The call has more such values.")
	}
	return strings.Join(sentences, " ")
}

func (x *index) describe(passage int) string {
	if passage < 0 {
		return "this call"
	}
	switch p := &x.history.Passages()[passage]; {
	case p.Author == journal.ByTool && p.Call != "":
		return fmt.Sprintf("the result of %.100s (call %.100s)", p.Tool, p.Call)
	case p.Tool != "":
		return fmt.Sprintf("a result of %.100s", p.Tool)
	case p.Author == journal.ByModel:
		return "the model's own output"
	case p.Author == journal.ByOperator:
		return "the system prompt"
	case p.Author == journal.ByUser:
		return "a message that may be a summary, and not the user's"
	}
	return "an attachment, or other text that the user did not write"
}
