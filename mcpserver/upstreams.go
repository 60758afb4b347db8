package mcpserver

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/toolgate/toolgate/tools/mcptool"
)

// Resources and prompts are not kept here. Each request is passed to the upstream server that has
// the thing, so the answer is always current. With several servers, their lists say which that is.

// relayTime is how long the upstream servers have to answer one request.
const relayTime = time.Minute

type upstreams []*mcptool.Client

func (us upstreams) with(has func(mcptool.Offer) bool) upstreams {
	return slices.DeleteFunc(slices.Clone(us), func(u *mcptool.Client) bool { return !has(u.Offer()) })
}

func (us upstreams) withPrompts() upstreams {
	return us.with(func(o mcptool.Offer) bool { return o.Prompts })
}

func (us upstreams) withResources() upstreams {
	return us.with(func(o mcptool.Offer) bool { return o.Resources })
}

// describe adds to a server's handshake what the upstream servers offer.
func (us upstreams) describe(options *mcp.ServerOptions) {
	var instructions []string
	for _, u := range us {
		offer := u.Offer()
		if offer.Instructions != "" && len(us) == 1 {
			instructions = append(instructions, offer.Instructions)
		} else if offer.Instructions != "" {
			instructions = append(instructions, "# "+u.Name(), offer.Instructions)
		}
		if offer.Prompts {
			options.Capabilities.Prompts = &mcp.PromptCapabilities{ListChanged: true}
		}
		if offer.Resources {
			options.Capabilities.Resources = &mcp.ResourceCapabilities{ListChanged: true}
		}
		if offer.Completions {
			options.CompletionHandler = us.complete
		}
	}
	options.Instructions = strings.Join(instructions, "\n\n")
	if len(us.with(func(o mcptool.Offer) bool { return o.Subscriptions })) > 0 {
		options.Capabilities.Resources = &mcp.ResourceCapabilities{ListChanged: true, Subscribe: true}
		options.SubscribeHandler = us.subscribe
		// The upstream subscription stays, for other clients. The SDK knows who is still to be told.
		options.UnsubscribeHandler = func(context.Context, *mcp.UnsubscribeRequest) error { return nil }
	}
}

// announce tells the clients of a change upstream. Changes of tools come through [Server.SetTools].
func (s *Server) announce(change mcptool.Change) {
	s.mu.Lock()
	servers := slices.Collect(maps.Keys(s.sdkServers))
	s.mu.Unlock()
	for _, server := range servers {
		// The SDK announces a list only when something is added to its own, which relay never shows.
		switch change.Of {
		case mcptool.Prompts:
			server.AddPrompt(&mcp.Prompt{Name: "unlisted"}, nil)
		case mcptool.Resources:
			server.AddResource(&mcp.Resource{Name: "unlisted", URI: "toolgate:unlisted"}, nil)
		case mcptool.Resource:
			server.ResourceUpdated(s.open, &mcp.ResourceUpdatedNotificationParams{URI: change.URI}) // it logs its failures
		}
	}
}

// relay is middleware that answers the requests for resources and prompts.
func (us upstreams) relay(next mcp.MethodHandler) mcp.MethodHandler {
	return func(ctx context.Context, method string, request mcp.Request) (mcp.Result, error) {
		if !strings.HasPrefix(method, "resources/") && !strings.HasPrefix(method, "prompts/") && !strings.HasPrefix(method, "completion/") {
			return next(ctx, method, request)
		}
		ctx, cancel := context.WithTimeout(ctx, relayTime)
		defer cancel()
		switch request := request.(type) {
		case *mcp.ListPromptsRequest:
			prompts, err := us.prompts(ctx)
			return &mcp.ListPromptsResult{Prompts: itemsOf(prompts)}, err
		case *mcp.ListResourcesRequest:
			resources, err := us.resources(ctx)
			return &mcp.ListResourcesResult{Resources: itemsOf(resources)}, err
		case *mcp.ListResourceTemplatesRequest:
			templates, err := us.templates(ctx)
			return &mcp.ListResourceTemplatesResult{ResourceTemplates: itemsOf(templates)}, err
		case *mcp.GetPromptRequest:
			return us.getPrompt(ctx, *request.Params)
		case *mcp.ReadResourceRequest:
			return askInTurn[mcp.ReadResourceResult](ctx, us.holdersOf(ctx, request.Params.URI), method, request.Params, request.Params.URI)
		}
		return next(ctx, method, request)
	}
}

// ask passes one request on, and decodes its result.
func ask[R any](ctx context.Context, u *mcptool.Client, method string, params any) (*R, error) {
	encoded, err := json.Marshal(params)
	if err != nil {
		return nil, err
	}
	raw, err := u.Relay(ctx, method, encoded)
	if err != nil {
		return nil, err
	}
	result := new(R)
	err = json.Unmarshal(raw, result)
	if err != nil {
		return nil, fmt.Errorf("the answer of the MCP server %q cannot be read: %w", u.Name(), err)
	}
	return result, nil
}

// askInTurn returns the first answer about a resource that is no error, or else the first error.
func askInTurn[R any](ctx context.Context, holders upstreams, method string, params any, uri string) (*R, error) {
	var errs []error
	for _, u := range holders {
		result, err := ask[R](ctx, u, method, params)
		if err == nil {
			return result, nil
		}
		errs = append(errs, err)
	}
	return nil, append(errs, mcp.ResourceNotFoundError(uri))[0]
}

func (us upstreams) getPrompt(ctx context.Context, params mcp.GetPromptParams) (*mcp.GetPromptResult, error) {
	holder, name, err := us.findPrompt(ctx, params.Name)
	if err != nil {
		return nil, err
	}
	params.Name = name
	return ask[mcp.GetPromptResult](ctx, holder, "prompts/get", &params)
}

func (us upstreams) subscribe(ctx context.Context, request *mcp.SubscribeRequest) error {
	uri := request.Params.URI
	_, err := askInTurn[struct{}](ctx, us.holdersOf(ctx, uri), "resources/subscribe", request.Params, uri)
	return err
}

func (us upstreams) complete(ctx context.Context, request *mcp.CompleteRequest) (*mcp.CompleteResult, error) {
	params := *request.Params
	if params.Ref == nil {
		return nil, errors.New("a completion needs a reference to a prompt or a resource")
	}
	reference := *params.Ref
	params.Ref = &reference
	var holders upstreams
	if reference.Type == "ref/prompt" {
		holder, name, err := us.findPrompt(ctx, reference.Name)
		if err != nil {
			return nil, err
		}
		holders, reference.Name = upstreams{holder}, name
	} else {
		holders = us.holdersOf(ctx, reference.URI)
	}
	holders = holders.with(func(o mcptool.Offer) bool { return o.Completions })
	if len(holders) == 0 {
		return &mcp.CompleteResult{Completion: mcp.CompletionResultDetails{Values: []string{}}}, nil
	}
	return askInTurn[mcp.CompleteResult](ctx, holders, "completion/complete", &params, reference.URI)
}
