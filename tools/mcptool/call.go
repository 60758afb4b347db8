package mcptool

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/tidwall/gjson"

	"github.com/toolgate/toolgate"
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
	conn, isNew, err := c.connect(ctx)
	if err != nil {
		return outcome{}, toolgate.NoEffect(errors.New(err.Error())) // whatever became of the handshake
	}
	if isNew {
		call.Note("mcp", fmt.Sprintf("the connection to %q was lost, and has been made again", c.server.Name))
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
