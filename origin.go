package toolgate

import (
	"errors"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/internal/origin"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/llm"
)

// WithOrigin lets the tool's preconditions use [Call.Origin]. Its arguments name the results that no outsider
// can write, as TOOL, or as TOOL.FIELD for a field at any depth; * stands for any text. All else that
// a tool returns is untrusted.
//
// Do not list a tool that returns what the model can write, such as a sub-agent. At the gateway, a
// check that reads the Turn of a past call needs this option too.
func WithOrigin(trusted ...string) Option {
	return func(t *Tool) {
		t.Trusted = slices.Concat(t.Trusted, trusted)
		t.Checks = append(t.Checks, Check{History: true, Origin: true})
	}
}

// An Origin says where the values in a call came from. It is valid only during a check.
//
// Values match whole, whatever their letter case, a URL's scheme or its "www.". So an address does not
// match a look-alike, a longer domain or another path.
type Origin struct{ view *origin.View }

// Origin is for the preconditions of a tool that has the option [WithOrigin]. Anywhere else it panics, which
// fails the check.
func (c *Call) Origin() Origin {
	if c.origin == nil {
		panic(errNoOrigin)
	}
	return Origin{c.origin}
}

var errNoOrigin = errors.New("toolgate: Call.Origin is only for the preconditions of a tool that has the option WithOrigin")

// Said reports whether the value stands in what the user wrote. Attachments do not count, nor does
// text that a model wrote, such as a summary or a sub-agent's task.
func (o Origin) Said(value string) bool { return o.view.Said(value) }

// Trusted reports whether the value is said, or stands in the system prompt, the context or a trusted
// result. A value that only echoes the input of the call that returned it is not trusted.
func (o Origin) Trusted(value string) bool { return o.view.Trusted(value) }

// Tainted reports whether the run has read untrusted text.
func (o Origin) Tainted() bool { return o.view.Tainted() }

// UserMessages returns what the user wrote, oldest first.
func (o Origin) UserMessages() []string { return slices.Clone(o.view.UserMessages()) }

// Addresses returns each e-mail address, URL host, IBAN and phone number in JSON, at any depth, or in
// plain text. Give it a call's Input.
//
// Any dotted name is taken for a host unless it ends like a common file, so notes.md counts and
// notes.txt does not. A phone number is known by its + or its grouping, not by digits alone. An address
// that is spelled out or encoded is not found.
func Addresses[T ~string | ~[]byte](data T) []string {
	return origin.Addresses(origin.Strings([]byte(data))...)
}

func (t Tool) needsOrigin() bool {
	return slices.ContainsFunc(t.Checks, func(c Check) bool { return c.Origin })
}

// viewFor returns the call as the tool's preconditions see it.
func (t *checkedTool) viewFor(call Call, history *History) *Call {
	view := call.forChecks()
	if t.readsOrigin {
		view.origin = origin.Of(history, t.trust, call.Context)
	}
	return view
}

// runBefore runs a precondition. If it asks a person, it tells them where the values that it doubted
// first appeared.
func (t *checkedTool) runBefore(check Check, call *Call, history *History) []Fault {
	if !t.readsOrigin {
		return check.Before(call, history)
	}
	origin.ForgetDoubts(history)
	faults := check.Before(call, history)
	last := len(faults) - 1
	if last < 0 || !faults[last].Ask {
		return faults
	}
	if where := origin.Explain(history, call.Input); where != "" {
		faults = slices.Clone(faults)
		message := faults[last].Message
		if strings.TrimRight(message, ".!?") == message { // a Go error does not end its sentence
			message += "."
		}
		faults[last].Message = message + " " + where
	}
	return faults
}

// passageBy returns the record of text that is in no transcript, or is there under no author.
func passageBy(author journal.Author, text string) Event {
	return Event{Kind: journal.KindPassage, Passage: &journal.Passage{Author: author, Content: llm.Content{llm.Text(text)}}}
}

// messageBy returns the record of a message that has one author.
func messageBy(author journal.Author, content ...llm.Block) Event {
	return Event{Kind: journal.KindMessage, Content: content, Authorship: &journal.Authorship{By: author}}
}

// recordSystemPrompt keeps the agent's system prompt once, if a rule may trust the values in it.
func (l *loop) recordSystemPrompt() {
	system := l.agent.config.System
	if !l.run.readsOrigin || llm.IsBlank(system) {
		return
	}
	system = l.dispatcher.secrets.Hide(system)
	l.run.mu.Lock()
	defer l.run.mu.Unlock()
	if !l.run.state.History.HasSystemPrompt(system) {
		l.run.recordLocked(passageBy(journal.ByOperator, system))
	}
}

// hearServerResults records the results of server tools in a reply, which no call of the session has.
func (s *Session) hearServerResults(reply *llm.Reply) {
	r := s.dispatcher.run
	if !r.readsOrigin {
		return
	}
	for _, block := range reply.Content {
		if result, ok := journal.ServerResult(block); ok {
			r.recordIfOpen(Event{Kind: journal.KindPassage, Passage: &result}) // a closed session runs no call either
		}
	}
}
