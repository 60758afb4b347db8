package durable_test

import (
	"context"
	"fmt"
	"log"
	"log/slog"
	"time"

	temporallog "go.temporal.io/sdk/log"
	"go.temporal.io/sdk/testsuite"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/durable"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/toolgatetest"
)

// Temporal's test environment takes the place of a worker and a server, so a test needs neither.
func ExampleWorker_Register() {
	ctx := context.Background()
	server, err := toolgatetest.Start(toolgatetest.Text("It is on its way."))
	if err != nil {
		log.Fatal(err)
	}
	defer server.Close()
	agent, err := toolgate.NewAgent(toolgate.Config{Model: server.Model()})
	if err != nil {
		log.Fatal(err)
	}
	var suite testsuite.WorkflowTestSuite
	suite.SetLogger(temporallog.NewStructuredLogger(slog.New(slog.DiscardHandler)))
	env := suite.NewTestWorkflowEnvironment().SetTestTimeout(time.Minute)
	durable.Worker{Agents: map[string]*toolgate.Agent{"support": agent}}.Register(env)

	// These are the two steps of Client.Start.
	id, err := toolgate.Prepare(ctx, agent.Store(), "Where is order A-1042?")
	if err != nil {
		log.Fatal(err)
	}
	env.ExecuteWorkflow("toolgate.Run", durable.Run{ID: id, Agent: "support"})

	state, err := journal.Load(ctx, agent.Store().Journal(), id, "")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(state.Stop.Reason, state.Stop.Text)
	// Output: done It is on its way.
}
