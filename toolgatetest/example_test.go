package toolgatetest_test

import (
	"context"
	"fmt"
	"log"

	"github.com/toolgate/toolgate/llm"
	"github.com/toolgate/toolgate/toolgatetest"
)

func ExampleStart() {
	srv, err := toolgatetest.Start(
		toolgatetest.HTTPError(529, "Overloaded"),
		toolgatetest.Text("Hello.").Tokens(12, 3))
	if err != nil {
		log.Fatal(err)
	}
	defer srv.Close()

	req := &llm.Request{MaxTokens: 100, Messages: []llm.Message{{Role: llm.User, Content: llm.Content{llm.Text("Hi")}}}}
	for range 2 {
		if reply, err := srv.Model().Send(context.Background(), req, func(llm.Chunk) {}); err != nil {
			fmt.Println("failed")
		} else {
			fmt.Println(reply.Content.Text())
		}
	}
	fmt.Println(srv.Bill()[toolgatetest.ModelName].Output, "output tokens")
	// Output:
	// failed
	// Hello.
	// 3 output tokens
}
