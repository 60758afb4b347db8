package mcpserver

import (
	"context"
	"errors"
	"fmt"
	"reflect"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/llm"
)

// servedTools are a server's tools at one time. They never change; [Server.SetTools] makes others.
type servedTools struct {
	gate   *toolgate.Gate
	byName map[string]toolgate.Tool
	offers map[string]*mcp.Tool
}

func newServedTools(gate *toolgate.Gate, tools []toolgate.Tool) (*servedTools, error) {
	served := &servedTools{gate: gate, byName: map[string]toolgate.Tool{}, offers: map[string]*mcp.Tool{}}
	var errs []error
	for i, definition := range gate.Definitions() {
		offer, err := offerOf(definition, tools[i].Effect)
		served.byName[definition.Name()], served.offers[definition.Name()] = tools[i], offer
		errs = append(errs, err)
	}
	return served, errors.Join(errs...)
}

// offerOf lists the schema that was adapted for the API, since the host passes it on to a model.
func offerOf(definition llm.Tool, effect toolgate.Effect) (offer *mcp.Tool, err error) {
	if definition.Schema() == nil {
		return nil, fmt.Errorf("tool %q is one that the API defines, so it has no schema to serve", definition.Name())
	}
	offer = &mcp.Tool{Name: definition.Name(), Description: definition.Description(), InputSchema: definition.Schema(),
		Annotations: &mcp.ToolAnnotations{ReadOnlyHint: effect == toolgate.Read, IdempotentHint: effect == toolgate.Idempotent}}
	defer func() { // a panic is the SDK's only way to refuse a tool
		p := recover()
		if p != nil {
			err = fmt.Errorf("tool %q cannot be served: %v", offer.Name, p)
		}
	}()
	mcp.NewServer(&mcp.Implementation{}, nil).AddTool(offer, nil)
	return offer, nil
}

// SetTools replaces the tools, and tells the clients. Calls in progress finish with the old ones,
// and runs keep their history. After an error, nothing has changed.
func (s *Server) SetTools(tools []toolgate.Tool) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	old := s.served.Load()
	gate, err := old.gate.Successor(tools...)
	if err != nil {
		return err
	}
	served, err := newServedTools(gate, tools)
	if err != nil {
		return err
	}
	s.served.Store(served)
	for server := range s.sdkServers {
		s.offer(server, served, old)
	}
	return nil
}

// offer makes a server that lists the old tools list the new.
func (s *Server) offer(server *mcp.Server, tools, old *servedTools) {
	for name := range old.offers {
		if tools.offers[name] == nil {
			server.RemoveTools(name)
		}
	}
	for name, offer := range tools.offers {
		if reflect.DeepEqual(offer, old.offers[name]) {
			continue
		}
		server.AddTool(offer, func(ctx context.Context, request *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			return s.handleCall(ctx, request), nil
		})
	}
}
