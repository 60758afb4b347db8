package chat

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/internal/schema"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/llm"
)

// A chat keeps no state of its own to restore. Whatever it learns from a model, a tool, a person
// or chance is a step, recorded as a note. A resume runs the same code from the start and takes
// each step from the journal, until there are no more.

// Topic is that of the journal's notes that record a chat's steps.
const Topic = journal.TopicChat

// The kinds of step.
const (
	stepPrompt  = "prompt"  // the host gave a message
	stepHear    = "hear"    // an agent's transcript was brought up to date
	stepMessage = "message" // an agent spoke, or turned out to have nothing to say
	stepInput   = "input"   // a person answered
	stepHost    = "host"    // a function of the host's answered
	stepAside   = "aside"   // a model answered something that is no part of the conversation
	stepSpeaker = "speaker" // chance chose
	stepEnd     = "end"     // a conversation ended
)

// A step's Text is kept in its note's, where every display of a run shows it.
type step struct {
	Kind string `json:"step"`
	Message
}

func decodeStep(note *journal.Note) (step, error) {
	var s step
	err := json.Unmarshal(note.Data, &s)
	s.Text = note.Text
	return s, err
}

func isStep(e toolgate.Event) bool { return e.Kind == journal.KindNote && e.Note.Topic == Topic }

// IsChat reports whether records are those of a chat.
func IsChat(records []toolgate.Event) bool { return slices.ContainsFunc(records, isStep) }

// messageOf returns the message that a record of a chat holds, or nil.
func messageOf(e toolgate.Event) *Message {
	if !isStep(e) {
		return nil
	}
	if s, err := decodeStep(e.Note); err == nil && s.Kind == stepMessage && !s.isEmpty() {
		return &s.Message
	}
	return nil
}

// load finds the steps that were taken before.
func (r *run) load(past []toolgate.Event) error {
	if slices.ContainsFunc(past, func(e toolgate.Event) bool { return e.Kind == journal.KindMessage }) && !IsChat(past) {
		return errors.New("the run is one agent's, not a chat")
	}
	for _, e := range past {
		if isStep(e) {
			r.past = append(r.past, e.Note)
		}
	}
	return nil
}

// step returns what take returned, in this process or in an earlier one.
func (r *run) step(kind, who string, take func() (Message, error)) (Message, error) {
	if r.taken < len(r.past) {
		s, err := decodeStep(r.past[r.taken])
		if err != nil {
			return Message{}, fmt.Errorf("step %d of the chat is damaged: %w", r.taken+1, err)
		}
		if s.Kind != kind || s.From != who {
			return Message{}, fmt.Errorf("the chat's configuration has changed since this run began: its step %d was %s (%s), and would now be %s (%s)",
				r.taken+1, s.Kind, s.From, kind, who)
		}
		r.taken++
		return s.Message, nil
	}
	if r.message != "" && kind != stepPrompt && kind != stepInput {
		return Message{}, errors.New("the chat is not waiting for a message; resume it without one")
	}
	if err := r.ctx.Err(); err != nil {
		return Message{}, err
	}
	m, err := take()
	if err != nil {
		return Message{}, err
	}
	m.From = who
	s := step{kind, m}
	s.Text = ""
	data, err := schema.Encode(s)
	if err != nil {
		return Message{}, err
	}
	r.taken++
	r.shared.Note(journal.Note{Topic: Topic, Text: m.Text, Data: json.RawMessage(data)})
	return m, nil
}

// text is a step whose outcome is text.
func (r *run) text(kind, who string, take func() (string, error)) (string, error) {
	m, err := r.step(kind, who, func() (Message, error) {
		text, err := take()
		return Message{Text: text}, err
	})
	return m.Text, err
}

// heard is a step that brings text into the run, which rules about origin must know the author of.
func (r *run) heard(kind, who string, author journal.Author, take func() (string, error)) (string, error) {
	return r.text(kind, who, func() (string, error) {
		text, err := take()
		if err == nil {
			r.shared.Hear(author, text)
		}
		return text, err
	})
}

// outside is a step that waits for a person or the host, which a crash may interrupt and should not repeat.
func (r *run) outside(kind, who string, author journal.Author, take func() (string, error)) (string, error) {
	text, err := r.heard(kind, who, author, func() (string, error) {
		if err := r.shared.Save(r.ctx); err != nil {
			return "", err
		}
		return take()
	})
	if err != nil {
		return "", err
	}
	return text, r.shared.Save(r.ctx)
}

// tell adds to a transcript once. The words and the step are saved together.
func (r *run) tell(participant *toolgate.Participant, who string, content func() llm.Content) error {
	_, err := r.step(stepHear, who, func() (Message, error) {
		return Message{}, participant.Relay(content())
	})
	return err
}

// consult asks a model something aside from the conversation.
func (r *run) consult(participant *toolgate.Participant, who string, content func() llm.Content) (string, error) {
	if err := r.tell(participant, who, content); err != nil {
		return "", err
	}
	return r.text(stepAside, who, func() (string, error) {
		text, _, err := participant.Reply(r.ctx)
		return text, err
	})
}
