package websearch_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/llm"
	"github.com/toolgate/toolgate/tools/websearch"
)

func Example() {
	ctx := context.Background()
	serpAPI := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `{"answer_box":{"result":"0.92 Euro"}}`)
	}))
	defer serpAPI.Close()

	search, err := websearch.New(websearch.Options{APIKey: "example-key", BaseURL: serpAPI.URL})
	if err != nil {
		log.Fatal(err)
	}
	gate, err := toolgate.NewGate(search)
	if err != nil {
		log.Fatal(err)
	}
	session, err := gate.Open(ctx, nil)
	if err != nil {
		log.Fatal(err)
	}
	defer session.Close(ctx)
	result, err := session.Call(ctx, llm.ToolUse{Name: "web_search", Input: []byte(`{"query":"1 dollar in euros"}`)})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(result.Text())
	// Output: result: 0.92 Euro
}
