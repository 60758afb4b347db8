// Package webhooktest receives webhooks, and verifies them with the library of Standard Webhooks.
package webhooktest

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
)

const (
	// Secret is what every receiver verifies with.
	Secret = "whsec_bm90IGEgcmVhbCBzZWNyZXQsIG9ubHkgYSB0ZXN0"
	// Token is in the path of every receiver's URL, as it is in a chat service's.
	Token = "T0k3nOfTheChatService1234"
)

// A Receiver is a server on loopback. A request with a wrong signature fails the test.
type Receiver struct {
	URL string

	intercept atomic.Pointer[Interceptor]
	taken     chan Message
}

// A Message is a request that a receiver has taken.
type Message struct {
	ID, Body   string `json:"-"`
	Type, Text string
}

// An Interceptor reports whether it has dealt with a request, which the receiver then does not take.
type Interceptor func(http.ResponseWriter, *http.Request) bool

// New starts a receiver, and stops it after the test.
func New(t testing.TB) *Receiver {
	verifier, err := standardwebhooks.NewWebhook(Secret)
	if err != nil {
		t.Fatal(err)
	}
	r := &Receiver{taken: make(chan Message, 1000)}
	r.Intercept(nil)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		body, err := io.ReadAll(request.Body)
		if intercept := *r.intercept.Load(); err != nil || intercept != nil && intercept(w, request) {
			return
		}
		message := Message{ID: request.Header.Get("webhook-id"), Body: string(body)}
		if err := verifier.Verify(body, request.Header); err != nil {
			t.Error(err)
		}
		if err := json.Unmarshal(body, &message); err != nil {
			t.Error(err)
		}
		r.taken <- message
	}))
	t.Cleanup(server.Close)
	r.URL = server.URL + "/services/" + Token
	return r
}

// Intercept replaces the receiver's interceptor. With nil, it takes every request.
func (r *Receiver) Intercept(intercept Interceptor) { r.intercept.Store(&intercept) }

// Next waits for the next message.
func (r *Receiver) Next(t interface{ Fatalf(string, ...any) }) Message {
	select {
	case message := <-r.taken:
		return message
	case <-time.After(time.Minute):
		t.Fatalf("no webhook arrived")
		return Message{}
	}
}
