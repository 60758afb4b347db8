package mcpserver

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/internal/escape"
	"github.com/toolgate/toolgate/journal"
)

// answerTime is how long a person has to decide.
const answerTime = 10 * time.Minute

// The form has a field, since some hosts accept an empty one without asking.
const approvalForm = `{"type":"object","properties":{"approve":{"type":"boolean","title":"Approve this call","default":false}},"required":["approve"]}`

// ask puts a call to the client's user. It always decides, since the client cannot come back to a
// call that is left waiting.
func (c *call) ask(ctx context.Context, call journal.Call) toolgate.Decision {
	denial := toolgate.Decision{ID: call.ID, By: "toolgate"}
	if client := c.request.ClientCapabilities(); client == nil || client.Elicitation == nil {
		denial.Reason = strings.TrimSuffix(call.Reason, ".") + ", and this MCP client cannot ask its user: it does not support elicitation"
		return denial
	}
	ctx, cancel := context.WithTimeout(ctx, answerTime)
	defer cancel()
	var input bytes.Buffer           // without blank lines that could push part of it out of sight
	json.Compact(&input, call.Input) // the gate has parsed it
	answer, err := c.request.Session.Elicit(ctx, &mcp.ElicitParams{
		Message:         fmt.Sprintf("%s: %s\n%s", call.Tool, call.Reason, escape.Exact(input.String())),
		RequestedSchema: json.RawMessage(approvalForm),
	})
	if err != nil {
		denial.Reason = fmt.Sprintf("%s, and the user's answer did not arrive: %v", call.Reason, err)
		return denial
	}
	// The answer came in a request of its own, which has the caller's present context and budgets.
	c.caller = c.conn.latestCaller()
	decision := toolgate.Decision{ID: call.ID, By: "the MCP client's user", Approved: answer.Action == "accept" && answer.Content["approve"] == true}
	if !decision.Approved {
		decision.Reason = "the user did not approve it"
	}
	return decision
}
