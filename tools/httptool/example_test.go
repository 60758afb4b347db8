package httptool_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/llm"
	"github.com/toolgate/toolgate/tools/httptool"
)

// The argument is escaped, so it cannot add a query.
func Example() {
	ctx := context.Background()
	shop := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.Method, " ", r.URL) }))
	defer shop.Close()

	tool, err := httptool.New(toolgate.Tool{Name: "get_order", Description: "Look up an order."},
		httptool.Request{URL: shop.URL + "/orders/{order_id}"})
	if err != nil {
		log.Fatal(err)
	}
	gate, err := toolgate.NewGate(tool)
	if err != nil {
		log.Fatal(err)
	}
	session, err := gate.Open(ctx, nil)
	if err != nil {
		log.Fatal(err)
	}
	defer session.Close(ctx)
	result, err := session.Call(ctx, llm.ToolUse{Name: "get_order", Input: []byte(`{"order_id":"A1?all"}`)})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(result.Text())
	// Output: GET /orders/A1%3Fall
}
