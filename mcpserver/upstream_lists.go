package mcpserver

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/tidwall/gjson"

	"github.com/toolgate/toolgate/tools/mcptool"
)

// The limits of one upstream list, which a faulty server may never end.
const (
	maxListPages = 2000
	maxListBytes = 16 << 20
)

// A listed is a prompt, a resource or a template, with the server that has it.
type listed[T any] struct {
	item    *T
	holder  *mcptool.Client
	ownName string // the holder's name for a prompt
}

func itemsOf[T any](list []listed[T]) []*T {
	items := make([]*T, len(list))
	for i, l := range list {
		items[i] = l.item
	}
	return items
}

// listAll joins the servers' lists. It fails only if all of them do.
func listAll[T any](ctx context.Context, us upstreams, method, member string) (all []listed[T], err error) {
	var errs []error
	for _, u := range us {
		list, err := listOne[T](ctx, u, method, member)
		refusal, _ := errors.AsType[*jsonrpc.Error](err)
		if err != nil && (refusal == nil || refusal.Code != jsonrpc.CodeMethodNotFound) { // as from a server with no templates
			slog.Warn("toolgate: an MCP server's list is left out", "server", u.Name(), "method", method, "error", err)
			errs = append(errs, err)
		}
		all = append(all, list...)
	}
	if len(errs) == len(us) {
		return nil, errors.Join(errs...)
	}
	return all, nil
}

func listOne[T any](ctx context.Context, u *mcptool.Client, method, member string) (list []listed[T], err error) {
	params, size := map[string]string{}, 0
	for pages := 0; pages < maxListPages && size <= maxListBytes; pages++ {
		page, err := ask[json.RawMessage](ctx, u, method, params)
		if err != nil {
			return nil, err
		}
		size += len(*page)
		for _, raw := range gjson.GetBytes(*page, member).Array() {
			item := new(T)
			err := json.Unmarshal([]byte(raw.Raw), item)
			if err != nil {
				return nil, err
			}
			list = append(list, listed[T]{item: item, holder: u})
		}
		params["cursor"] = gjson.GetBytes(*page, "nextCursor").Str
		if params["cursor"] == "" {
			return list, nil
		}
	}
	return nil, fmt.Errorf("the list of the MCP server %q goes on past %d pages or %d MiB", u.Name(), maxListPages, maxListBytes>>20)
}

// prompts names each of those that share a name server_name, as with tools.
func (us upstreams) prompts(ctx context.Context) ([]listed[mcp.Prompt], error) {
	prompts, err := listAll[mcp.Prompt](ctx, us.withPrompts(), "prompts/list", "prompts")
	uses := map[string]int{}
	for _, p := range prompts {
		uses[p.item.Name]++
	}
	for i, p := range prompts {
		prompts[i].ownName = p.item.Name
		if uses[p.item.Name] > 1 {
			p.item.Name = p.holder.Name() + "_" + p.item.Name
		}
	}
	return prompts, err
}

// resources lists a URI once, for the first server that has it, since that one is asked to read it.
func (us upstreams) resources(ctx context.Context) ([]listed[mcp.Resource], error) {
	resources, err := listAll[mcp.Resource](ctx, us.withResources(), "resources/list", "resources")
	seen := map[string]bool{}
	return slices.DeleteFunc(resources, func(r listed[mcp.Resource]) bool {
		repeated := seen[r.item.URI]
		seen[r.item.URI] = true
		return repeated
	}), err
}

func (us upstreams) templates(ctx context.Context) ([]listed[mcp.ResourceTemplate], error) {
	return listAll[mcp.ResourceTemplate](ctx, us.withResources(), "resources/templates/list", "resourceTemplates")
}

// findPrompt returns the server that has a prompt, and its own name for it.
func (us upstreams) findPrompt(ctx context.Context, name string) (holder *mcptool.Client, ownName string, err error) {
	if holders := us.withPrompts(); len(holders) == 1 {
		return holders[0], name, nil
	}
	prompts, err := us.prompts(ctx)
	if err != nil {
		return nil, "", err
	}
	for _, p := range prompts {
		if p.item.Name == name {
			return p.holder, p.ownName, nil
		}
	}
	return nil, "", &jsonrpc.Error{Code: jsonrpc.CodeInvalidParams, Message: fmt.Sprintf("there is no prompt named %.128q", name)}
}

// holdersOf returns the servers to ask about a URI: the one that lists it, or else those with a
// template that starts as it does, or else all, since a tool's result may link to an unlisted resource.
func (us upstreams) holdersOf(ctx context.Context, uri string) upstreams {
	all := us.withResources()
	if len(all) <= 1 {
		return all
	}
	resources, _ := us.resources(ctx) // a failure is logged, and leaves all to be asked
	for _, r := range resources {
		if r.item.URI == uri {
			return upstreams{r.holder}
		}
	}
	var holders upstreams
	templates, _ := us.templates(ctx)
	for _, t := range templates {
		start, _, _ := strings.Cut(t.item.URITemplate, "{")
		if strings.HasPrefix(uri, start) && !slices.Contains(holders, t.holder) {
			holders = append(holders, t.holder)
		}
	}
	if holders == nil {
		return all
	}
	return holders
}
