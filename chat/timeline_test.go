package chat_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/chat"
	"github.com/toolgate/toolgate/internal/timeline"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/toolgatetest"
)

func TestDisplaysShowAChatsOpenerAndSpeakers(t *testing.T) {
	server := toolgatetest.New(t, says("Hello."))
	c := build(t, group(chat.Group{Selection: chat.RoundRobin}, 3, parrot("ann"), thinker("bob", server.Model()), parrot("cy")))
	result := run(t, c, "Greet us. password: hunter2")
	source := &timeline.Source{Journal: c.Store().Journal()}

	runs, err := source.List(t.Context(), journal.Filter{})
	if err != nil || runs[0].Prompt != "Greet us. password: [redacted]" {
		t.Errorf("listed %+v, %v", runs, err)
	}
	shown, err := source.Run(t.Context(), result.Run)
	if err != nil {
		t.Fatal(err)
	}
	var notes []string
	for _, step := range shown.Steps {
		if step.Kind == timeline.Note {
			notes = append(notes, step.Title()+": "+step.Text)
		}
	}
	if got := strings.Join(notes, " | "); got != "ann to all: Greet us. password: [redacted] | cy to all: I am cy | conversation ended: max_turns" {
		t.Errorf("got %s", got)
	}
}

func TestListsCanSelectAChatThatWaitsForAPerson(t *testing.T) {
	result := run(t, build(t, pair(parrot("ann"), chat.UserProxy("user", chat.Always))), "hi")
	if result.Stop != toolgate.StopInput || !slices.Contains(timeline.Statuses, string(result.Stop)) {
		t.Errorf("it stopped with %q, and the choices are %q", result.Stop, timeline.Statuses)
	}
}
