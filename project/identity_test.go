package project_test

import (
	"errors"
	"testing"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/project"
)

func TestAProjectDoesNotGoOnWithTheRunOfAnother(t *testing.T) {
	store := toolgate.NewMemoryStore()
	_, err := toolgate.Prepare(t.Context(), store, "Refund.", toolgate.RunID("r"), toolgate.InProject(journal.Project{ID: "shop"}))
	if err != nil {
		t.Fatal(err)
	}
	dir := t.TempDir()
	write(t, dir, "toolgate.id", "# A comment.\r\nbank\r\n")
	path := write(t, dir, "toolgate.yaml", `
agents: [{name: user, type: user_proxy, human_input: never}, {name: helper}]
chat: {from: user, to: helper}
`)
	p, err := project.Open(t.Context(), path, project.Options{Store: store})
	if err != nil {
		t.Fatal(err)
	}
	defer p.Close()
	_, agentErr := p.Agent.Run(t.Context(), "", toolgate.Resume("r"))
	_, chatErr := p.Chat.Run(t.Context(), "Hello.", toolgate.Resume("r"))
	if !errors.Is(agentErr, journal.ErrOtherProject) || !errors.Is(chatErr, journal.ErrOtherProject) {
		t.Errorf("the agent gave %v, and the chat %v", agentErr, chatErr)
	}
}
