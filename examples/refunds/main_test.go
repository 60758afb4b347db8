package main

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/toolgatetest"
)

// converse runs a script against a refund handler, and returns the output and how often it ran.
func converse(t *testing.T, prompts []string, script []toolgatetest.Reply, handler func(context.Context, Refund) (string, error), options ...toolgate.Option) (string, int32) {
	t.Helper()
	var runs atomic.Int32
	refund := toolgate.Func("refund", "", func(ctx context.Context, in Refund) (string, error) {
		runs.Add(1)
		return handler(ctx, in)
	}, options...)
	var out strings.Builder
	if err := run(t.Context(), toolgatetest.New(t, script...).Model(), refund, prompts, &out); err != nil {
		t.Fatal(err)
	}
	return out.String(), runs.Load()
}

func TestOneRefundRunsInTwoConversations(t *testing.T) {
	for _, options := range [][]toolgate.Option{nil, {toolgate.Parallel()}} {
		out, runs := converse(t, prompts, script(), pay, options...)
		for want, times := range map[string]int{"Call get_order first.": 1, "At most 80.00 can be refunded.": 1, "Refunded 60 of order A1.": 1, "Already refunded.": 2} {
			if strings.Count(out, want) != times || runs != 1 {
				t.Errorf("%d refunds ran, want one, and %q %d times:\n%s", runs, want, times, out)
			}
		}
	}
}

func TestARefundThatTimedOutBlocksASecond(t *testing.T) {
	refund := toolgatetest.Call("refund", `{"order_id": "A1", "amount": 60}`)
	script := []toolgatetest.Reply{toolgatetest.Call("get_order", `{"order_id": "A1"}`), refund, refund, toolgatetest.Text("Unsure.")}
	out, runs := converse(t, prompts[:1], script, func(ctx context.Context, _ Refund) (string, error) {
		<-ctx.Done()
		return "", ctx.Err()
	}, toolgate.Timeout(100*time.Millisecond))
	if runs != 1 || !strings.Contains(out, "Already refunded.") {
		t.Errorf("%d refunds ran, want the second refused:\n%s", runs, out)
	}
}

func TestAnotherCustomersOrderIsWithheld(t *testing.T) {
	out, runs := converse(t, prompts[:1], []toolgatetest.Reply{
		toolgatetest.Call("get_order", `{"order_id": "B2"}`),
		toolgatetest.Call("refund", `{"order_id": "B2", "amount": 1}`),
		toolgatetest.Text("Sorry."),
	}, pay)
	if runs != 0 || strings.Contains(out, "c-99") || !strings.Contains(out, "No such order.") || !strings.Contains(out, "Call get_order first.") {
		t.Errorf("%d refunds ran:\n%s", runs, out)
	}
}
