package toolgate_test

import (
	"fmt"
	"testing"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/spend"
	tt "github.com/toolgate/toolgate/toolgatetest"
)

func TestASubAgentsDayCapIsNotMovedToAnotherStore(t *testing.T) {
	srv, lasting := tt.NewFunc(t, func(*tt.Request) tt.Reply { return tt.Text("done") }), newFragileStore()
	capped := func(store toolgate.Store) toolgate.Tool {
		return newAgent(t, srv, toolgate.Config{Store: store, Budgets: []spend.Budget{{Day: 1e9}}}).AsTool("billing", "")
	}
	for _, tool := range []toolgate.Tool{capped(lasting), newAgent(t, srv, toolgate.Config{}, capped(lasting)).AsTool("support", "")} {
		for _, other := range []toolgate.Store{nil, newFragileStore()} {
			_, err := newAgent(t, srv, toolgate.Config{Store: other}, tool).Run(t.Context(), "go")
			wantText(t, fmt.Sprint(err), "billing", "same Store")
		}
		mustRun(t, newAgent(t, srv, toolgate.Config{Store: lasting}, tool), toolgate.StopDone, "go")
	}
	mustRun(t, newAgent(t, srv, toolgate.Config{Store: lasting}, capped(toolgate.NewMemoryStore())), toolgate.StopDone, "go")
}
