package store_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/store"
	"github.com/toolgate/toolgate/toolgatetest"
)

func Example() {
	ctx := context.Background()
	server, err := toolgatetest.Start(toolgatetest.Text("It is on its way.").Tokens(100, 10))
	if err != nil {
		log.Fatal(err)
	}
	defer server.Close()
	dir, err := os.MkdirTemp("", "store")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)

	db, err := store.Open(ctx, filepath.Join(dir, "toolgate.db"))
	if err != nil {
		log.Fatal(err)
	}
	defer db.Close()
	agent, err := toolgate.NewAgent(toolgate.Config{Model: server.Model(), Store: db})
	if err != nil {
		log.Fatal(err)
	}
	if _, err := agent.Run(ctx, "Where is my order?", toolgate.RunID("ticket-88")); err != nil {
		log.Fatal(err)
	}

	// Any process that opens the file can now read the run, or go on with it.
	runs, err := db.Journal().List(ctx, journal.Filter{})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(runs[0].Run, runs[0].Stop, runs[0].Cost)
	// Output: ticket-88 done $0.000300
}
