package openai_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/openai"
	"github.com/toolgate/toolgate/spend"
)

func Example() {
	// A stand-in for a local server, such as Ollama.
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		fmt.Fprint(w, `data: {"choices":[{"delta":{"content":"Hello."},"finish_reason":"stop"}],`)
		fmt.Fprint(w, `"usage":{"prompt_tokens":100,"completion_tokens":10}}`, "\n\ndata: [DONE]\n\n")
	}))
	defer server.Close()

	agent, err := toolgate.NewAgent(toolgate.Config{
		Model:  openai.New("llama3.3", openai.Config{BaseURL: server.URL}),
		Prices: spend.Prices{"llama3.3": {Input: spend.Dollar, Output: 2 * spend.Dollar}},
	})
	if err != nil {
		log.Fatal(err)
	}
	result, err := agent.Run(context.Background(), "Hi")
	fmt.Println(result.Text, result.Cost, err)
	// Output: Hello. $0.000120 <nil>
}
