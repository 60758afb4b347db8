package mcptool

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/tidwall/gjson"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/guard"
)

func (c *Client) handler(name string, inHeaders []headerArgument) toolgate.Handler {
	return func(ctx context.Context, call *toolgate.Call) (toolgate.Output, error) {
		got, err := c.send(ctx, name, inHeaders, call)
		if got.sessionExpired {
			got, err = c.send(ctx, name, inHeaders, call)
		}
		if err != nil {
			return toolgate.Output{}, fmt.Errorf("MCP server %q: %w", c.server.Name, err)
		}
		return outputOf(gjson.ParseBytes(got.result))
	}
}

// send makes one request, and returns an error unless it has a result.
func (c *Client) send(ctx context.Context, name string, inHeaders []headerArgument, call *toolgate.Call) (outcome, error) {
	conn, isNew, err := c.ready(ctx)
	if err != nil {
		return outcome{}, toolgate.NoEffect(errors.New(err.Error())) // whatever became of the handshake
	}
	if isNew {
		call.Note("mcp", fmt.Sprintf("the connection to %q was lost, and has been made again", c.server.Name))
	}
	if c.catalog.changedAfter(name, call.Now) {
		return outcome{}, guard.Permanent(toolgate.NoEffect(errors.New("it changed or removed this tool after the call was checked, so the call was not sent")))
	}
	got, err := conn.do(ctx, &exchange{headers: headersFor(inHeaders, call.Input)}, func(ctx context.Context) error {
		_, err := conn.session.CallTool(ctx, &mcp.CallToolParams{Name: name, Arguments: call.Input})
		return err
	})
	if got.result == nil {
		return got, conn.explain(got, cmp.Or(err, errors.New("its answer is empty")))
	}
	return got, nil
}

// ready is [Client.connect], and also brings the catalog up to date.
func (c *Client) ready(ctx context.Context) (conn *connection, isNew bool, err error) {
	conn, isNew, err = c.connect(ctx)
	if err != nil {
		return nil, false, err
	}
	err = c.listIfStale(ctx, conn)
	if err != nil && !isNew && conn.lost.Load() { // only now was the session found to have ended
		return c.ready(ctx)
	}
	return conn, isNew, err
}
