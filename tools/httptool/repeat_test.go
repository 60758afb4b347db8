package httptool_test

import (
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/llm"
	"github.com/toolgate/toolgate/tools/httptool"
)

func TestARejectedWriteIsRepeatedOnlyWithApprovalAndWithItsKey(t *testing.T) {
	keys := make(chan string, 3)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		keys <- r.Header.Get("Idempotency-Key")
		w.WriteHeader(http.StatusConflict)
	}))
	defer server.Close()
	tool, err := httptool.New(toolgate.Tool{Name: "refund", Schema: json.RawMessage(`{"type":"object"}`)},
		httptool.Request{Method: "POST", URL: server.URL, IdempotencyHeader: "Idempotency-Key"})
	if err != nil {
		t.Fatal(err)
	}
	gate, _ := toolgate.NewGate(tool)
	session, _ := gate.Open(t.Context(), nil)
	session.Call(t.Context(), llm.ToolUse{Name: "refund", Input: []byte(`{"amount":5}`)})
	repeat := llm.ToolUse{ID: "repeat", Name: "refund", Input: []byte(`{"amount": 5.00}`)}
	if _, err := session.Call(t.Context(), repeat); !errors.Is(err, toolgate.ErrApproval) {
		t.Fatalf("the repeat got %v", err)
	}
	session.Decide(t.Context(), toolgate.Decision{ID: repeat.ID, Approved: true})
	session.Call(t.Context(), repeat)
	if len(keys) != 2 {
		t.Fatalf("there were %d requests", len(keys))
	}
	if first, second := <-keys, <-keys; first != second {
		t.Errorf("the keys are %q and %q", first, second)
	}
}
