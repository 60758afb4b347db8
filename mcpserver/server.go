// Package mcpserver serves tools over MCP, through the gate, so that any MCP host gains their
// contracts, guards and journal.
//
// One connection is one run, unless the client names a run, whose history then outlasts it.
// If the result of a write does not reach its client, the same call from the same owner gets that
// result and does not run again, on any connection and after a restart.
package mcpserver

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/llm"
)

// Config says what to serve.
type Config struct {
	Tools []toolgate.Tool
	// Store keeps the runs. If it is nil, they are kept in memory, where the oldest are forgotten.
	Store toolgate.Store
	// Options apply to every run, for example [toolgate.WithContext] and [toolgate.WithBudgets].
	Options []toolgate.RunOption
	// Version is what the server reports as its own.
	Version string
}

// A Server answers MCP clients. It is safe for concurrent use.
type Server struct {
	version string
	tools   map[string]toolgate.Tool // by the name under which each is offered
	offers  []*mcp.Tool
	runs    *runs
	logs    *writeLogs
	calls   *callGroup

	open       context.Context // ends when Close has seen the last call answered
	markClosed context.CancelFunc
}

// New compiles the tools, and reports every bad definition.
func New(config Config) (*Server, error) {
	gate, err := toolgate.NewGate(config.Tools...)
	if err != nil {
		return nil, err
	}
	if config.Store == nil {
		if slices.ContainsFunc(config.Tools, func(t toolgate.Tool) bool { return len(t.Indexes()) > 0 }) {
			return nil, toolgate.ErrNeedsStore
		}
		config.Store = toolgate.NewMemoryStore()
	}
	s := &Server{
		version: config.Version,
		tools:   map[string]toolgate.Tool{},
		runs:    &runs{gate: gate, store: config.Store, options: config.Options, held: map[string]*run{}},
		logs:    &writeLogs{journal: config.Store.Journal(), held: map[string]chan struct{}{}},
		calls:   newCallGroup(),
	}
	var errs []error
	for i, definition := range gate.Definitions() {
		s.tools[definition.Name()] = config.Tools[i]
		offer, err := offerOf(definition, config.Tools[i].Effect)
		s.offers, errs = append(s.offers, offer), append(errs, err)
	}
	err = errors.Join(errs...)
	if err != nil {
		return nil, err
	}
	s.open, s.markClosed = context.WithCancel(context.Background())
	return s, nil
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

// newSDKServer returns a server whose transport must attach an [exchange] to each call.
func (s *Server) newSDKServer() *mcp.Server {
	server := mcp.NewServer(&mcp.Implementation{Name: "toolgate", Version: s.version}, &mcp.ServerOptions{
		Capabilities: &mcp.ServerCapabilities{Tools: &mcp.ToolCapabilities{}},
		// Later versions have no sessions, and so nothing that ties a client's calls into a run.
		SupportedProtocolVersions: slices.DeleteFunc(mcp.SupportedProtocolVersions(), func(v string) bool { return v > "2025-11-25" }),
	})
	for _, offer := range s.offers {
		server.AddTool(offer, func(ctx context.Context, request *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			return s.handleCall(ctx, request), nil
		})
	}
	return server
}

// Close turns new calls away, lets the writes in progress finish and be answered, and then ends the
// connections and frees the runs.
func (s *Server) Close() error {
	s.calls.drain()
	s.markClosed()
	return s.runs.close()
}
