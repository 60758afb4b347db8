package journal_test

import (
	"context"
	"fmt"
	"log"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/toolgatetest"
)

func ExampleFollow() {
	ctx := context.Background()
	server, err := toolgatetest.Start(toolgatetest.Text("Hello."))
	if err != nil {
		log.Fatal(err)
	}
	defer server.Close()
	agent, err := toolgate.NewAgent(toolgate.Config{Model: server.Model()})
	if err != nil {
		log.Fatal(err)
	}
	result, err := agent.Run(ctx, "Hi")
	if err != nil {
		log.Fatal(err)
	}

	for record, err := range journal.Follow(ctx, agent.Store().Journal(), result.Run, "", 0) {
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(record.Kind)
	}
	// Output:
	// start
	// setup
	// message
	// attempt
	// reply
	// stop
}
