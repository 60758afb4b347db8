package durable_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/worker"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/claude"
	"github.com/toolgate/toolgate/durable"
	"github.com/toolgate/toolgate/store"
)

func Example() {
	ctx := context.Background()
	db, err := store.Open(ctx, os.Getenv("TOOLGATE_STORE"))
	if err != nil {
		log.Fatal(err)
	}
	defer db.Close()
	temporal, err := client.Dial(client.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer temporal.Close()

	// On each worker:
	agent, err := toolgate.NewAgent(toolgate.Config{Model: claude.New("claude-sonnet-5-6"), Store: db})
	if err != nil {
		log.Fatal(err)
	}
	w := worker.New(temporal, "shop", durable.WorkerOptions())
	durable.Worker{Agents: map[string]*toolgate.Agent{"support": agent}}.Register(w)
	if err := w.Start(); err != nil {
		log.Fatal(err)
	}
	defer w.Stop()

	// Anywhere:
	runs := &durable.Client{Temporal: temporal, Store: db, TaskQueue: "shop"}
	run := durable.Run{ID: "ticket-1042", Agent: "support"}
	if err := runs.Start(ctx, run, "Where is order A-1042?"); err != nil {
		log.Fatal(err)
	}
	stop, err := runs.Await(ctx, run)
	fmt.Println(stop.Reason, stop.Text, stop.Cost, err)
}
