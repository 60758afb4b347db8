package mcptool

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"
)

// An Offer is what a server has besides its tools.
type Offer struct {
	Instructions                                   string
	Resources, Subscriptions, Prompts, Completions bool
}

// Offer returns what the server said that it has when it was first reached.
func (c *Client) Offer() Offer { return c.offer }

func (c *Client) offerOf(handshake *mcp.InitializeResult) Offer {
	has := cmp.Or(handshake.Capabilities, &mcp.ServerCapabilities{})
	return Offer{Instructions: c.secrets.Hide(handshake.Instructions), Resources: has.Resources != nil,
		Subscriptions: has.Resources != nil && has.Resources.Subscribe, Prompts: has.Prompts != nil, Completions: has.Completions != nil}
}

const subscribe = "resources/subscribe"

// A sender makes one kind of request.
type sender func(ctx context.Context, session *mcp.ClientSession, params json.RawMessage) error

// relayed are the methods that can be passed on. None of them calls a tool.
var relayed = map[string]sender{
	"prompts/list":             senderOf((*mcp.ClientSession).ListPrompts),
	"prompts/get":              senderOf((*mcp.ClientSession).GetPrompt),
	"resources/list":           senderOf((*mcp.ClientSession).ListResources),
	"resources/templates/list": senderOf((*mcp.ClientSession).ListResourceTemplates),
	"resources/read":           senderOf((*mcp.ClientSession).ReadResource),
	"completion/complete":      senderOf((*mcp.ClientSession).Complete),
	subscribe: senderOf(func(session *mcp.ClientSession, ctx context.Context, params *mcp.SubscribeParams) (any, error) {
		return nil, session.Subscribe(ctx, params)
	}),
}

func senderOf[P, R any](method func(*mcp.ClientSession, context.Context, *P) (R, error)) sender {
	return func(ctx context.Context, session *mcp.ClientSession, raw json.RawMessage) error {
		params := new(P)
		err := json.Unmarshal(raw, params)
		if err == nil {
			_, err = method(session, ctx, params)
		}
		return err
	}
}

// Relay sends the server a request about its resources or prompts, such as resources/read, and
// returns the result with secrets masked. A refusal by the server is a [*jsonrpc.Error].
// A subscription lasts as long as the client.
func (c *Client) Relay(ctx context.Context, method string, params json.RawMessage) (json.RawMessage, error) {
	if relayed[method] == nil {
		return nil, fmt.Errorf("%q is not a request about resources or prompts", method)
	}
	if !gjson.ParseBytes(params).IsObject() {
		params = json.RawMessage(`{}`)
	}
	// Its tokens belong to the connection that the request came from.
	params, err := sjson.DeleteBytes(params, "_meta")
	if err != nil {
		return nil, err
	}
	got, err := c.relayOnce(ctx, method, params)
	if got.sessionExpired {
		got, err = c.relayOnce(ctx, method, params)
	}
	if err == nil && method == subscribe {
		err = c.changes.remember(gjson.GetBytes(params, "uri").Str)
	}
	switch {
	case got.serverError != nil:
		return nil, &jsonrpc.Error{Code: got.serverError.Code, Message: c.secrets.Hide(got.serverError.Message), Data: c.secrets.HideBytes(got.serverError.Data)}
	case err != nil:
		return nil, fmt.Errorf("MCP server %q: %s", c.server.Name, c.secrets.Hide(err.Error()))
	case got.result == nil: // a stateless server does not answer a subscription
		return json.RawMessage(`{}`), nil
	}
	return c.secrets.HideBytes(got.result), nil
}

func (c *Client) relayOnce(ctx context.Context, method string, params json.RawMessage) (outcome, error) {
	conn, _, err := c.connect(ctx)
	if err != nil {
		return outcome{}, err
	}
	got, err := conn.do(ctx, &exchange{}, func(ctx context.Context) error { return relayed[method](ctx, conn.session, params) })
	if err != nil && got.result == nil {
		return got, conn.explain(got, err)
	}
	return got, nil
}

func (c *changes) remember(uri string) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.subscribed == nil {
		c.subscribed = map[string]bool{}
	}
	if len(c.subscribed) >= maxListed && !c.subscribed[uri] {
		return errors.New("too many of its resources are subscribed to")
	}
	c.subscribed[uri] = true
	return nil
}

// subscribeAgain renews the subscriptions on a new connection.
func (c *Client) subscribeAgain(conn *connection) {
	c.changes.mu.Lock()
	uris := slices.Collect(maps.Keys(c.changes.subscribed))
	c.changes.mu.Unlock()
	for _, uri := range uris {
		err := conn.session.Subscribe(c.open, &mcp.SubscribeParams{URI: uri})
		if err != nil && c.open.Err() == nil {
			slog.Warn("toolgate: a subscription to an MCP resource was lost", "server", c.server.Name, "error", c.secrets.Hide(err.Error()))
		}
	}
}
