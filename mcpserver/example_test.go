package mcpserver_test

import (
	"context"
	"fmt"
	"io"
	"log"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/mcpserver"
)

// A host's call reaches the handler only if it passes the schema.
func Example() {
	ctx := context.Background()
	type Refund struct {
		Amount int `json:"amount" jsonschema:"maximum=100"`
	}
	refund := toolgate.Func("refund", "Refunds an order.", func(context.Context, Refund) (string, error) { return "refunded", nil })
	server, err := mcpserver.New(mcpserver.Config{Tools: []toolgate.Tool{refund}})
	if err != nil {
		log.Fatal(err)
	}
	defer server.Close()

	// These pipes stand for os.Stdin and os.Stdout.
	stdin, toServer := io.Pipe()
	fromServer, stdout := io.Pipe()
	go func() {
		stdout.CloseWithError(server.Serve(ctx, stdin, stdout, ""))
	}()

	host, err := mcp.NewClient(&mcp.Implementation{Name: "host"}, nil).Connect(ctx, &mcp.IOTransport{Reader: fromServer, Writer: toServer}, nil)
	if err != nil {
		log.Fatal(err)
	}
	defer host.Close()
	for _, amount := range []int{250, 60} {
		result, err := host.CallTool(ctx, &mcp.CallToolParams{Name: "refund", Arguments: Refund{amount}})
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(amount, result.Meta["toolgate/status"])
	}
	// Output:
	// 250 refused
	// 60 ok
}
