package mcpserver

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode"
	"unicode/utf16"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/journal"
)

// answerTime is how long a person has to decide.
const answerTime = 10 * time.Minute

// The form has a field, since some hosts accept an empty one without asking.
const approvalForm = `{"type":"object","properties":{"approve":{"type":"boolean","title":"Approve this call","default":false}},"required":["approve"]}`

// decide settles a pending call one way or the other: its client could not come back to it.
func decide(ctx context.Context, session *toolgate.Session, request *mcp.CallToolRequest, id string) error {
	for _, call := range session.Pending() {
		if call.ID == id {
			return session.Decide(context.WithoutCancel(ctx), ask(ctx, request, call))
		}
	}
	return errors.New("it was waiting for approval, and is no longer")
}

func ask(ctx context.Context, request *mcp.CallToolRequest, call journal.Call) toolgate.Decision {
	denial := toolgate.Decision{ID: call.ID, By: "toolgate"}
	if client := request.ClientCapabilities(); client == nil || client.Elicitation == nil {
		denial.Reason = call.Reason + ", and this MCP client cannot ask its user: it does not support elicitation"
		return denial
	}
	ctx, cancel := context.WithTimeout(ctx, answerTime)
	defer cancel()
	answer, err := request.Session.Elicit(ctx, &mcp.ElicitParams{
		Message:         fmt.Sprintf("%s: %s\n%s", call.Tool, call.Reason, visible(call.Input)),
		RequestedSchema: json.RawMessage(approvalForm),
	})
	if err != nil {
		denial.Reason = fmt.Sprintf("%s, and the user's answer did not arrive: %v", call.Reason, err)
		return denial
	}
	decision := toolgate.Decision{ID: call.ID, By: "the MCP client's user", Approved: answer.Action == "accept" && answer.Content["approve"] == true}
	if !decision.Approved {
		decision.Reason = "the user did not approve it"
	}
	return decision
}

// visible escapes the characters with which an input could hide or reorder what a person reads.
func visible(input json.RawMessage) string {
	var b strings.Builder
	for _, r := range string(input) {
		switch {
		case unicode.IsPrint(r):
			b.WriteRune(r)
		case r < ' ': // in JSON, only the space between values
			b.WriteByte(' ')
		default:
			for _, unit := range utf16.AppendRune(nil, r) {
				fmt.Fprintf(&b, `\u%04x`, unit)
			}
		}
	}
	return b.String()
}
