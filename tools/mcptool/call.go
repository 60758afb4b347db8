package mcptool

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/tidwall/gjson"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/guard"
	"github.com/toolgate/toolgate/llm"
)

func (c *Client) handler(name string) toolgate.Handler {
	return func(ctx context.Context, call *toolgate.Call) (toolgate.Output, error) {
		result, expired, err := c.send(ctx, name, call)
		if expired {
			result, _, err = c.send(ctx, name, call)
		}
		if err != nil {
			return toolgate.Output{}, fmt.Errorf("MCP server %q: %w", c.server.Name, err)
		}
		return outputOf(gjson.ParseBytes(result))
	}
}

// send makes one request. Expired means that the server turned it away for its session, unread.
func (c *Client) send(ctx context.Context, name string, call *toolgate.Call) (result json.RawMessage, expired bool, err error) {
	l, fresh, err := c.connection(ctx)
	if err != nil {
		return nil, false, toolgate.NoEffect(errors.New(err.Error())) // whatever became of the handshake
	}
	if fresh {
		call.Note("mcp", fmt.Sprintf("the connection to %q was lost, and has been made again", c.server.Name))
	}
	x, err := l.exchange(ctx, func(ctx context.Context) error {
		_, err := l.session.CallTool(ctx, &mcp.CallToolParams{Name: name, Arguments: call.Input})
		return err
	})
	if x.result != nil {
		return x.result, false, nil
	}
	if x.status == http.StatusNotFound || x.status == http.StatusBadRequest { // many servers say 400 of a session they forgot
		l.lost.Store(true)
	}
	return nil, x.status == http.StatusNotFound && l.session.ID() != "", l.explain(x, cmp.Or(err, errors.New("its answer is empty")))
}

// declined classifies an error of the protocol, as opposed to one of the tool.
func declined(e *jsonrpc.Error) error {
	err := fmt.Errorf("%s (error %d)", e.Message, e.Code)
	switch e.Code {
	case jsonrpc.CodeParseError, jsonrpc.CodeInvalidRequest, jsonrpc.CodeMethodNotFound, jsonrpc.CodeInvalidParams:
		return guard.Permanent(err)
	}
	return toolgate.OutcomeUnknown(err) // the server's own crash or timeout, at an unknown point
}

func outputOf(result gjson.Result) (toolgate.Output, error) {
	fields := result.Map()
	if fields["resultType"].Str == "input_required" {
		return toolgate.Output{}, guard.Permanent(errors.New("the server asked for further input, which toolgate does not give"))
	}
	var out toolgate.Output
	var texts []string
	for _, part := range fields["content"].Array() {
		if text, block := contentOf(part.Map()); block != nil {
			out.Media = append(out.Media, block)
		} else {
			texts = append(texts, text)
		}
	}
	out.Text = strings.Join(texts, "\n")
	if structured := fields["structuredContent"]; structured.Type != gjson.Null {
		out.Structured = json.RawMessage(structured.Raw)
	}
	if !fields["isError"].Bool() {
		return out, nil
	}
	err := errors.New(cmp.Or(out.Text, string(out.Structured)))
	if fields["_meta"].Get("toolgate/status").Str == "unknown" { // from a server that is itself a gate
		err = toolgate.OutcomeUnknown(err)
	}
	return toolgate.Output{}, err
}

// contentOf returns a part of a result as a block, or else as text.
func contentOf(part map[string]gjson.Result) (string, llm.Block) {
	kind, encoded := part["type"].Str, part["data"].Str
	switch kind {
	case "text":
		return part["text"].Str, nil
	case "resource_link":
		return strings.TrimSpace(fmt.Sprintf("%s <%s> %s", part["name"].Str, part["uri"].Str, part["description"].Str)), nil
	case "resource":
		if part = part["resource"].Map(); part["text"].Exists() {
			return part["text"].Str, nil
		}
		encoded = part["blob"].Str
	}
	mediaType := part["mimeType"].Str
	if data, err := base64.StdEncoding.DecodeString(encoded); err == nil && len(data) > 0 {
		if strings.HasPrefix(mediaType, "text/") {
			return string(data), nil
		}
		if block := llm.Media(mediaType, data); block != nil {
			return "", block
		}
	}
	return fmt.Sprintf("[%s content of type %q, which cannot be shown]", kind, mediaType), nil
}
