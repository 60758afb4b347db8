package toolgate_test

import (
	"errors"
	"testing"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/journal"
	tt "github.com/toolgate/toolgate/toolgatetest"
)

func TestOnlyItsOwnProjectGoesOnWithARun(t *testing.T) {
	ctx, store := t.Context(), toolgate.NewMemoryStore()
	shop, bank := journal.Project{ID: "shop"}, journal.Project{ID: "bank"}
	server := tt.New(t, tt.Text("Done."), tt.Text("Done."))
	agentOf := func(project journal.Project) *toolgate.Agent {
		agent, err := toolgate.NewAgent(toolgate.Config{Model: server.Model(), Store: store, Project: project})
		if err != nil {
			t.Fatal(err)
		}
		return agent
	}
	for id, project := range map[string]journal.Project{"of-shop": shop, "of-none": {}} {
		_, err := toolgate.Prepare(ctx, store, "Refund.", toolgate.RunID(id), toolgate.InProject(project))
		if err != nil {
			t.Fatal(err)
		}
	}

	gate, _ := toolgate.NewGate()
	_, runErr := agentOf(bank).Run(ctx, "", toolgate.Finish("of-shop"))
	_, prepareErr := toolgate.Prepare(ctx, store, "More.", toolgate.Resume("of-shop"), toolgate.InProject(bank))
	_, sessionErr := gate.Open(ctx, store, toolgate.Conversation("of-shop"), toolgate.InProject(bank))
	for way, err := range map[string]error{"Run": runErr, "Prepare": prepareErr, "Open": sessionErr} {
		if !errors.Is(err, journal.ErrOtherProject) {
			t.Errorf("%s in another project: %v", way, err)
		}
	}

	for id, project := range map[string]journal.Project{"of-shop": shop, "of-none": bank} {
		result, err := agentOf(project).Run(ctx, "", toolgate.Finish(id))
		if err != nil || result.Stop != toolgate.StopDone {
			t.Errorf("%s in the project %s: %v, %v", id, project.ID, result.Stop, err)
		}
	}
}
