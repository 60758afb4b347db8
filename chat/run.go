package chat

import (
	"cmp"
	"context"
	"errors"
	"strconv"
	"strings"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/llm"
)

// A run is one call's pass through a chat.
type run struct {
	ctx     context.Context
	shared  *toolgate.SharedRun
	human   func(context.Context, Question) (string, error)
	message string // the caller's, until a step takes it

	past  []*journal.Note
	taken int // steps so far

	held    []*conversation // without the nested ones
	inputs  []string
	threads map[string]int  // by name, the transcripts so far
	nesting map[*agent]bool // who is in the middle of a nested chat
}

// converse holds the conversations, and takes up the last again for each later message.
func (r *run) converse(shared *toolgate.SharedRun, plans []*plan) (string, error) {
	r.shared = shared
	if llm.IsBlank(r.message) {
		r.message = ""
	}
	if err := r.load(shared.Past()); err != nil {
		return "", err
	}
	message, err := r.prompt(plans[0].Message)
	if err != nil {
		return "", err
	}
	last, err := r.sequence(plans, written(message), 0)
	for err == nil && (r.taken < len(r.past) || r.message != "") {
		message, err = r.prompt("")
		if err == nil {
			err = last.hold(written(message))
		}
	}
	if err != nil {
		return "", err
	}
	return last.summary.text, nil
}

func (r *run) prompt(fallback string) (string, error) {
	return r.heard(stepPrompt, "", journal.ByUser, func() (string, error) {
		message := cmp.Or(r.takeMessage(), fallback)
		if llm.IsBlank(message) {
			return "", errors.New("the chat needs a message to open with")
		}
		return message, nil
	})
}

func (r *run) takeMessage() (message string) {
	message, r.message = r.message, ""
	return message
}

// sequence holds conversations in order, carrying their summaries over, and returns the last.
func (r *run) sequence(plans []*plan, message passage, depth int) (last *conversation, err error) {
	var carried passage
	for i, p := range plans {
		opener := cmp.Or(written(p.Message), message)
		if i == 0 && depth == 0 {
			opener = message
		}
		if carried.text != "" {
			opener = opener.then("\nContext: ", carried)
		}
		last = r.begin(p, depth)
		if depth == 0 {
			r.held = append(r.held, last)
		}
		if err := last.hold(opener); err != nil {
			return nil, err
		}
		if last.summary.text != "" {
			carried = carried.then("\n", last.summary)
		}
	}
	return last, nil
}

// newParticipant gives a participant a new transcript. Its first is the thread of its own name.
func (r *run) newParticipant(name string, model *toolgate.Agent) *toolgate.Participant {
	thread := name
	r.threads[name]++
	if r.threads[name] > 1 {
		thread += "#" + strconv.Itoa(r.threads[name])
	}
	return r.shared.Participant(name, thread, model)
}

// ask returns a person's answer, without the white space around it.
func (r *run) ask(q Question) (string, error) {
	answer, err := r.outside(stepInput, q.Agent, journal.ByUser, func() (string, error) {
		answer, err := r.answer(q)
		if errors.Is(err, ErrNoHuman) {
			err = toolgate.Pause(toolgate.StopInput, q.Prompt)
		}
		return strings.TrimSpace(answer), err
	})
	if err == nil {
		r.inputs = append(r.inputs, answer)
	}
	return answer, err
}

// answer takes the message of a resume before it asks anyone.
func (r *run) answer(q Question) (string, error) {
	if message := r.takeMessage(); message != "" {
		return message, nil
	}
	if r.human == nil {
		return "", ErrNoHuman
	}
	return r.human(r.ctx, q)
}
