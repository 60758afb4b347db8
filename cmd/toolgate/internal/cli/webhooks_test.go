//go:build unix

package cli_test

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/toolgate/toolgate/internal/testkit/storetest"
	"github.com/toolgate/toolgate/internal/testkit/webhooktest"
)

func TestWebhooks(t *testing.T) {
	storetest.Each(t, func(t *testing.T, location string) {
		runScripts(t, "testdata/webhooks", "TOOLGATE_STORE="+location)
	})
}

type receiverKey struct{}

// addReceiver gives a script a receiver, whose address and secret are in HOOK_URL and HOOK_SECRET.
func addReceiver(t *testing.T, env *testscript.Env) {
	r := webhooktest.New(t)
	env.Values[receiverKey{}] = r
	env.Vars = append(env.Vars, "HOOK_URL="+r.URL, "HOOK_SECRET="+webhooktest.Secret)
}

// receiver up|down says whether the receiver takes requests, or drops their connections.
func receiver(ts *testscript.TestScript, _ bool, args []string) {
	var intercept webhooktest.Interceptor
	if args[0] == "down" {
		intercept = func(http.ResponseWriter, *http.Request) bool { panic(http.ErrAbortHandler) }
	}
	ts.Value(receiverKey{}).(*webhooktest.Receiver).Intercept(intercept)
}

// received N waits for that many webhooks, and puts their bodies on stdout, one to a line.
func received(ts *testscript.TestScript, _ bool, args []string) {
	for range number(ts, args[0]) {
		fmt.Fprintln(ts.Stdout(), ts.Value(receiverKey{}).(*webhooktest.Receiver).Next(ts).Body)
	}
}
