package mcptool

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/tidwall/gjson"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/internal/schema"
	"github.com/toolgate/toolgate/internal/toolname"
)

// maxListed bounds both the tools and the pages of a list, which a faulty server may never end.
const maxListed = 2000

// list returns the definitions as the server wrote them, in order of name.
func (c *connection) list(ctx context.Context) ([]gjson.Result, error) {
	if offered := c.session.InitializeResult().Capabilities; offered != nil && offered.Tools == nil && (offered.Resources != nil || offered.Prompts != nil) {
		return nil, nil
	}
	var listed []gjson.Result
	var cursor gjson.Result // absent at first. Any string is a cursor, even an empty one.
	var firstPage string
	for pages := 0; pages < maxListed && len(listed) <= maxListed; pages++ {
		emptyCursor := cursor.Type == gjson.String && cursor.Str == ""
		got, err := c.do(ctx, &exchange{emptyCursor: emptyCursor}, func(ctx context.Context) error {
			_, err := c.session.ListTools(ctx, &mcp.ListToolsParams{Cursor: cursor.Str})
			return err
		})
		tools := gjson.GetBytes(got.result, "tools")
		// Some servers write "" where they mean no cursor. Asked for that page, they start again,
		// or refuse. Only the later versions of the protocol say that they may not.
		startedAgain := got.result != nil && tools.Get("#.name").Raw == firstPage
		if emptyCursor && (startedAgain || got.serverError != nil && !c.stateless()) {
			return sortedByName(listed), nil
		}
		if got.result == nil {
			return nil, fmt.Errorf("listing its tools: %w", c.explain(got, cmp.Or(err, errors.New("its answer is empty"))))
		}
		if pages == 0 {
			firstPage = tools.Get("#.name").Raw
		}
		listed = append(listed, tools.Array()...)
		cursor = gjson.GetBytes(got.result, "nextCursor")
		if cursor.Type != gjson.String {
			return sortedByName(listed), nil
		}
	}
	return nil, fmt.Errorf("its list of tools goes on past %d tools or pages", maxListed)
}

func sortedByName(tools []gjson.Result) []gjson.Result {
	slices.SortStableFunc(tools, func(a, b gjson.Result) int { return strings.Compare(a.Get("name").Str, b.Get("name").Str) })
	return tools
}

// listFirst fills the catalog, and returns its tools.
func (c *Client) listFirst(ctx context.Context, conn *connection) ([]toolgate.Tool, error) {
	c.catalog.stale.Store(false)
	c.catalog.file = lockFile{path: c.server.LockFile, server: c.server.Name}
	if err := c.catalog.load(); err != nil {
		return nil, err
	}
	listed, err := conn.list(ctx)
	if err != nil {
		return nil, err
	}
	names := make([]string, len(listed))
	for i, definition := range listed {
		names[i] = definition.Get("name").Str
	}
	errs := []error{c.filter().Check("tools", names)}
	entries := c.importTools(listed, conn, func(name string, why error) {
		if c.filter().Demands(name) {
			errs = append(errs, fmt.Errorf("tool %.128q: %w", name, why))
			return
		}
		c.skip(c.leftOut(name, why))
	})
	c.catalog.replace(entries)
	if err := c.catalog.save(); err != nil {
		c.skip(err)
	}
	return c.catalog.tools(), errors.Join(errs...)
}

func (c *Client) filter() toolname.Filter {
	return toolname.Filter{Include: c.server.Include, Exclude: c.server.Exclude}
}

// importTools returns the listed tools that are wanted, and reports those of them that cannot be used.
func (c *Client) importTools(listed []gjson.Result, conn *connection, unusable func(name string, why error)) map[string]entry {
	entries := map[string]entry{}
	for i, definition := range listed {
		name := definition.Get("name").Str
		if !c.filter().Allows(name) {
			continue
		}
		tool, err := c.importTool(name, definition, c.server.URL != "" && conn.stateless())
		if i > 0 && name == listed[i-1].Get("name").Str {
			err = errors.New("the server lists it twice, and the first is used")
		}
		if err != nil {
			unusable(name, err)
			continue
		}
		entries[name] = entry{tool: tool, digest: digestOf(definition)}
	}
	return entries
}

func (c *Client) leftOut(name string, why error) error {
	return fmt.Errorf("MCP server %q: tool %.128q is left out: %s", c.server.Name, name, c.secrets.Hide(why.Error()))
}

func (c *Client) skip(why error) {
	if c.server.OnSkip != nil {
		c.server.OnSkip(why)
		return
	}
	slog.Warn("toolgate: " + why.Error())
}

func (c *Client) importTool(name string, definition gjson.Result, withHeaders bool) (toolgate.Tool, error) {
	input := definition.Get("inputSchema")
	if name == "" || !input.IsObject() {
		return toolgate.Tool{}, errors.New("it lacks a name or an input schema")
	}
	text := json.RawMessage(input.Raw)
	compiled, err := schema.CompileAndKeep(text)
	if err == nil {
		_, err = compiled.ForAPI(false)
	}
	var inHeaders []headerArgument
	if err == nil && withHeaders {
		inHeaders, err = headerArguments(input)
	}
	tool := toolgate.Tool{
		Name:        name,
		Description: c.secrets.Hide(definition.Get("description").Str),
		Schema:      text,
		Effect:      toolgate.Write,
		Secrets:     slices.Clip(c.server.Secrets),
		Checks:      []toolgate.Check{c.catalog.unchanged(name)},
		Handler:     c.handler(name, inHeaders),
	}
	switch {
	case !c.server.TrustHints:
	case definition.Get("annotations.readOnlyHint").Type == gjson.True:
		tool.Effect = toolgate.Read
	case definition.Get("annotations.idempotentHint").Type == gjson.True:
		tool.Effect = toolgate.Idempotent
	}
	return tool, err
}
