package toolgate_test

import (
	"fmt"
	"testing"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/spend"
	tt "github.com/toolgate/toolgate/toolgatetest"
)

func TestASubAgentsDayCapIsNotMovedToAnotherStore(t *testing.T) {
	srv, store := tt.New(t), toolgate.NewMemoryStore()
	capped := newAgent(t, srv, toolgate.Config{Store: store, Budgets: []spend.Budget{{Day: 1e9}}}).AsTool("billing", "")
	nested := newAgent(t, srv, toolgate.Config{Store: store}, capped).AsTool("support", "")
	for _, other := range []toolgate.Store{nil, toolgate.NewMemoryStore()} {
		for _, tool := range []toolgate.Tool{capped, nested} {
			_, built := toolgate.NewAgent(toolgate.Config{Model: srv.Model(), Store: other, Tools: []toolgate.Tool{tool}})
			_, ran := newAgent(t, srv, toolgate.Config{Store: other}).Run(t.Context(), "go", toolgate.WithTools(tool))
			wantText(t, fmt.Sprint(built), tool.Name, "same Store")
			wantText(t, fmt.Sprint(ran), tool.Name, "same Store")
		}
	}
}
