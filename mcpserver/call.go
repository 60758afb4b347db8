package mcpserver

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/llm"
)

var errShuttingDown = errors.New("the server is shutting down")

// A call is one tools/call request.
type call struct {
	server  *Server
	conn    *connection
	request *mcp.CallToolRequest
	caller  Caller
	runName string
	tool    toolgate.Tool
	use     llm.ToolUse
}

// handleCall answers a request. Every failure is a result, so that the model sees it. The SDK ends
// ctx if the client cancels the request or its input ends.
func (s *Server) handleCall(ctx context.Context, request *mcp.CallToolRequest) *mcp.CallToolResult {
	x := request.Extra.TokenInfo.Extra[exchangeKey].(*exchange)
	work, leave, ok := joinGroups(ctx, s.calls, x.conn.calls)
	if !ok {
		return notRun(errShuttingDown)
	}
	work, cancel := context.WithCancel(work)
	defer cancel()
	defer context.AfterFunc(x.clientWaiting, cancel)()
	x.callStarted()
	defer x.callReturned()

	c := s.newCall(x, request)
	var answer *mcp.CallToolResult
	finish := func(delivered bool) {}
	if c.tool.Effect == toolgate.Read {
		answer = c.answer(c.throughGate(work))
	} else {
		answer, finish = c.answerWrite(work, x)
	}
	cancelled := ctx.Err() != nil
	go func() { // the SDK writes the answer only after this function returns
		defer leave()
		finish(!cancelled && x.awaitDelivery())
	}()
	return answer
}

func (s *Server) newCall(x *exchange, request *mcp.CallToolRequest) *call {
	c := &call{server: s, conn: x.conn, request: request, caller: x.caller, runName: x.runName, tool: s.served.Load().byName[request.Params.Name],
		use: llm.ToolUse{ID: "call_" + rand.Text()[:16], Name: request.Params.Name, Input: request.Params.Arguments}}
	if string(c.use.Input) == "null" {
		c.use.Input = nil
	}
	if c.runName == "" { // hashed, since a session's id does not belong in a journal
		sum := sha256.Sum256([]byte(request.Session.ID()))
		c.runName = fmt.Sprintf("mcp_%x", sum[:10])
	}
	return c
}

// answerWrite returns the answer, and a function that must be told whether it was delivered.
func (c *call) answerWrite(ctx context.Context, x *exchange) (*mcp.CallToolResult, func(delivered bool)) {
	w, err := c.newWrite(ctx)
	if err != nil {
		return notRun(err), func(bool) {}
	}
	err = w.perform(ctx)
	answer := c.answer(w.result, err)
	if w.replayed {
		answer.Content = append(answer.Content, &mcp.TextContent{Text: replayNotice})
	}
	if w.acted() {
		logs, id, ref := c.server.logs, w.log.id, w.ref // so that the input and the result can be freed
		c.conn.onLateCancel(x.id, func() { logs.markUndelivered(id, ref) })
	}
	return answer, w.finish
}

// throughGate passes the call through the gate of its run, and asks for approval if it needs any.
func (c *call) throughGate(ctx context.Context) (result *journal.Result, err error) {
	runs := c.server.runs
	err = runs.with(c.caller.Owner, c.runName, func(r *run) error {
		var decision *toolgate.Decision
		for { // it can need approval again, if another call's outcome turns unknown in the meantime
			var pending []journal.Call
			// A call that is pending must be decided even after a cancel, or it would wait for ever.
			opening := ctx
			if decision != nil {
				opening = context.WithoutCancel(ctx)
			}
			err := r.use(opening, runs.optionsFor(c.caller, c.runName), func(session *toolgate.Session) (err error) {
				if decision != nil {
					err = session.Decide(opening, *decision)
				}
				if err == nil {
					result, err = session.Call(ctx, c.use)
				}
				if errors.Is(err, toolgate.ErrApproval) {
					pending = session.Pending()
				}
				return err
			})
			if !errors.Is(err, toolgate.ErrApproval) {
				return err
			}
			i := slices.IndexFunc(pending, func(call journal.Call) bool { return call.ID == c.use.ID })
			if i < 0 {
				return errors.New("it was waiting for approval, and is no longer")
			}
			// Outside r.use, so that a wait for a person does not hold up a change of settings.
			decision = new(c.ask(ctx, pending[i]))
		}
	})
	return result, err
}
