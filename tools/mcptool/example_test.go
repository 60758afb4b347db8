package mcptool_test

import (
	"context"
	"fmt"
	"log"
	"net/http/httptest"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/llm"
	"github.com/toolgate/toolgate/mcpserver"
	"github.com/toolgate/toolgate/tools/mcptool"
)

func Example() {
	ctx := context.Background()

	// Any MCP server will do. This one has a single tool.
	hours := toolgate.Func("opening_hours", "When the shop is open.", func(context.Context, struct{}) (string, error) { return "9 to 5", nil })
	server, err := mcpserver.New(mcpserver.Config{Tools: []toolgate.Tool{hours}})
	if err != nil {
		log.Fatal(err)
	}
	shop := httptest.NewServer(server.Handler(mcpserver.Token("example-token")))
	defer shop.Close()
	defer server.Close()

	client, err := mcptool.Connect(ctx, mcptool.Server{Name: "shop", URL: shop.URL, Headers: map[string]string{"Authorization": "Bearer example-token"}})
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()
	gate, err := toolgate.NewGate(client.Tools()...)
	if err != nil {
		log.Fatal(err)
	}
	session, err := gate.Open(ctx, nil)
	if err != nil {
		log.Fatal(err)
	}
	defer session.Close(ctx)
	result, err := session.Call(ctx, llm.ToolUse{Name: "opening_hours", Input: []byte(`{}`)})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(result.Text())
	// Output: 9 to 5
}
