package mcpserver_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/mcpserver"
	"github.com/toolgate/toolgate/spend"
)

// An account is a caller whose settings change.
type account struct {
	caller atomic.Pointer[mcpserver.Caller]
}

func (a *account) set(tier string, dollars spend.USD) {
	a.caller.Store(&mcpserver.Caller{Owner: "ann", Options: []toolgate.RunOption{
		toolgate.WithContext(toolgate.Context{"tier": tier}), toolgate.WithBudgets(spend.Budget{Name: "ann", Total: dollars * spend.Dollar})}})
}

func (a *account) authenticate(context.Context, string) (mcpserver.Caller, error) {
	if caller := a.caller.Load(); caller != nil {
		return *caller, nil
	}
	return mcpserver.Caller{}, errors.New("revoked")
}

func buyForADollar(options ...toolgate.Option) toolgate.Tool {
	buy := toolgate.Func("buy", "", func(ctx context.Context, o order) (string, error) {
		time.Sleep(time.Duration(o.ID) * time.Second)
		return fmt.Sprint("bought as ", toolgate.CallFrom(ctx).Context["tier"]), nil
	}, options...)
	buy.Price = spend.Dollar
	return buy
}

func TestAChangeToACallerAppliesFromItsNextCall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ann := new(account)
		ann.set("gold", 100)
		h := newRawHost(t, shopOf(t, buyForADollar()).Handler(ann.authenticate), "dummy")
		go h.expect("buy", `{"id":5}`, "bought as gold") // still running at the change
		time.Sleep(time.Second)
		ann.set("basic", 2)
		h.expect("buy", `{"id":0}`, "bought as basic")
		h.expect("buy", `{"id":0}`, `"isError":true`, "$2")
		ann.set("basic", 3)
		h.expect("buy", `{"id":0}`, "bought as basic")
		ann.caller.Store(nil)
		h.expect("buy", `{"id":0}`, "401")
	})
}

func TestAChangeWhileAPersonDecidesAppliesToThatCall(t *testing.T) {
	ann := new(account)
	ann.set("gold", 100)
	url := shopOf(t, buyForADollar(toolgate.NeedsApprovalIf(func(order) bool { return true }))).listen(ann.authenticate)
	h := newHost(t, &mcp.StreamableClientTransport{Endpoint: url, HTTPClient: &http.Client{Transport: headers{"Authorization": "Bearer dummy"}}},
		&mcp.ClientOptions{ElicitationHandler: func(context.Context, *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
			ann.set("basic", 100)
			return &mcp.ElicitResult{Action: "accept", Content: map[string]any{"approve": true}}, nil
		}})
	h.expect("buy", `{"id":0}`, "bought as basic")
}

func TestIdleSessionsAreBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		handler := newShop(t, nil).Handler(ownerByToken)
		otherOwner, withHistory, listening := newRawHost(t, handler, "bob"), newRawHost(t, handler, "ann"), newRawHost(t, handler, "ann")
		withHistory.expect("get_order", `{"id":1}`)
		stream := httptest.NewRequestWithContext(t.Context(), "GET", "/mcp", nil)
		stream.Header = listening.header.Clone()
		go handler.ServeHTTP(httptest.NewRecorder(), stream)
		synctest.Wait()

		var abandoned []*rawHost
		for range 1100 {
			abandoned = append(abandoned, newRawHost(t, handler, "ann"))
		}
		synctest.Wait()
		abandoned[0].expect("get_order", `{"id":1}`, "404")
		abandoned[100].expect("get_order", `{"id":1}`, "404")
		for _, kept := range []*rawHost{otherOwner, listening, abandoned[110], abandoned[1099]} {
			kept.expect("get_order", `{"id":1}`, "200 ")
		}
		withHistory.expect("refund", `{"id":1}`, "refunded")

		withHistory.header.Del("Mcp-Session-Id")
		large := withHistory.post(t.Context(), `"id":0,"method":"initialize","params":{"clientInfo":{"name":"`+strings.Repeat("x", 1<<20)+`"}}`)
		if large.Code != http.StatusRequestEntityTooLarge {
			t.Errorf("a handshake of 1 MiB, which its session would keep, got %d", large.Code)
		}
	})
}
