package mcptool

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"regexp"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/tidwall/gjson"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/internal/schema"
	"github.com/toolgate/toolgate/internal/suggest"
)

// maxListed bounds both the tools and the pages of a list, which a faulty server may never end.
const maxListed = 2000

// list returns the definitions as the server wrote them, in order of name.
func (l *link) list(ctx context.Context) ([]gjson.Result, error) {
	var listed []gjson.Result
	for cursor, pages := "", 0; pages < maxListed && len(listed) <= maxListed; pages++ {
		x, err := l.exchange(ctx, func(ctx context.Context) error {
			_, err := l.session.ListTools(ctx, &mcp.ListToolsParams{Cursor: cursor})
			return err
		})
		if x.result == nil { // otherwise, err only says that the SDK dislikes one of the tools
			return nil, fmt.Errorf("listing its tools: %w", l.explain(x, err))
		}
		page := gjson.ParseBytes(x.result)
		listed = append(listed, page.Get("tools").Array()...)
		if cursor = page.Get("nextCursor").Str; cursor == "" {
			slices.SortStableFunc(listed, func(a, b gjson.Result) int { return strings.Compare(a.Get("name").Str, b.Get("name").Str) })
			return listed, nil
		}
	}
	return nil, fmt.Errorf("its list of tools goes on past %d tools or pages", maxListed)
}

func (c *Client) importTools(ctx context.Context, l *link) ([]toolgate.Tool, error) {
	listed, err := l.list(ctx)
	if err != nil {
		return nil, err
	}
	names := make([]string, len(listed))
	for i, definition := range listed {
		names[i] = definition.Get("name").Str
	}
	included, includeErr := matching("include", c.server.Include, names)
	excluded, excludeErr := matching("exclude", c.server.Exclude, names)
	errs := []error{includeErr, excludeErr}
	var tools []toolgate.Tool
	for i, name := range names {
		if excluded[name] || len(c.server.Include) > 0 && !included[name] {
			continue
		}
		tool, err := c.importTool(name, listed[i])
		if i > 0 && name == names[i-1] {
			err = errors.New("the server lists it twice, and the first is used")
		}
		switch {
		case err == nil:
			tools = append(tools, tool)
		case slices.Contains(c.server.Include, name): // asked for by name, so not to be done without
			errs = append(errs, fmt.Errorf("tool %.128q: %w", name, err))
		default:
			c.skip(fmt.Errorf("MCP server %q: tool %.128q is left out: %s", c.server.Name, name, c.secrets.Hide(err.Error())))
		}
	}
	return tools, errors.Join(errs...)
}

func (c *Client) skip(why error) {
	if c.server.OnSkip != nil {
		c.server.OnSkip(why)
		return
	}
	slog.Warn("toolgate: " + why.Error())
}

// matching returns the names that some pattern matches. A pattern that matches none is most
// likely a slip, and in an exclude list a dangerous one.
func matching(list string, patterns, names []string) (map[string]bool, error) {
	matched := map[string]bool{}
	var errs []error
	for _, pattern := range patterns {
		expression, err := regexp.Compile("(?s)^" + strings.ReplaceAll(regexp.QuoteMeta(pattern), `\*`, ".*") + "$")
		if err != nil || !slices.ContainsFunc(names, expression.MatchString) {
			errs = append(errs, fmt.Errorf("%s has %q, which matches none of its tools%s", list, pattern, suggest.Hint(pattern, names)))
			continue
		}
		for _, name := range names {
			matched[name] = matched[name] || expression.MatchString(name)
		}
	}
	return matched, errors.Join(errs...)
}

func (c *Client) importTool(name string, definition gjson.Result) (toolgate.Tool, error) {
	input := definition.Get("inputSchema")
	if name == "" || !input.IsObject() {
		return toolgate.Tool{}, errors.New("it lacks a name or an input schema")
	}
	compiled, err := schema.Compile(json.RawMessage(input.Raw))
	if err == nil {
		_, err = compiled.ForAPI(false)
	}
	tool := toolgate.Tool{
		Name:        name,
		Description: c.secrets.Hide(definition.Get("description").Str),
		Schema:      json.RawMessage(input.Raw),
		Effect:      toolgate.Write,
		Secrets:     slices.Clip(c.server.Secrets),
		Handler:     c.handler(name),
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
