package cache_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/cache"
	"github.com/toolgate/toolgate/toolgatetest"
)

func Example() {
	server, err := toolgatetest.Start(toolgatetest.Text("Paris.").Tokens(100, 10))
	if err != nil {
		log.Fatal(err)
	}
	defer server.Close()
	dir, err := os.MkdirTemp("", "cache")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)

	agent, err := toolgate.NewAgent(toolgate.Config{Model: cache.New(server.Model(), dir, "41")})
	if err != nil {
		log.Fatal(err)
	}
	for range 2 {
		result, err := agent.Run(context.Background(), "What is the capital of France?")
		fmt.Println(result.Text, result.Cost, err)
	}
	// Output:
	// Paris. $0.000300 <nil>
	// Paris. $0.000000 <nil>
}
