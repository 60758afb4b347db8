// Package mcpserver serves tools over MCP, through the gate, so that any MCP host gains their
// contracts, guards and journal.
//
// One connection is one run, unless the client names a run, whose history then outlasts it.
package mcpserver

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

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
	offers  []*mcp.Tool
	writes  map[string]bool // by tool name
	runs    *runs

	life context.Context // ends with Close
	end  context.CancelFunc
}

// New compiles the tools, and reports every bad definition.
func New(config Config) (*Server, error) {
	gate, err := toolgate.NewGate(config.Tools...)
	if err != nil {
		return nil, err
	}
	if config.Store == nil {
		config.Store = toolgate.NewMemoryStore()
	}
	s := &Server{version: config.Version, writes: map[string]bool{},
		runs: &runs{gate: gate, store: config.Store, options: config.Options, open: map[string]*run{}}}
	var errs []error
	for i, definition := range gate.Definitions() {
		effect := config.Tools[i].Effect
		s.writes[definition.Name()] = effect != toolgate.Read && effect != toolgate.Idempotent
		offer, err := offerOf(definition, effect)
		s.offers, errs = append(s.offers, offer), append(errs, err)
	}
	s.life, s.end = context.WithCancel(context.Background())
	if err := errors.Join(errs...); err != nil {
		return nil, err
	}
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
		if p := recover(); p != nil {
			err = fmt.Errorf("tool %q cannot be served: %v", offer.Name, p)
		}
	}()
	mcp.NewServer(&mcp.Implementation{}, nil).AddTool(offer, nil)
	return offer, nil
}

// protocol returns a server that asks runOf which run each call belongs to.
func (s *Server) protocol(runOf func(*mcp.CallToolRequest) runName) *mcp.Server {
	server := mcp.NewServer(&mcp.Implementation{Name: "toolgate", Version: s.version}, &mcp.ServerOptions{
		Capabilities: &mcp.ServerCapabilities{Tools: &mcp.ToolCapabilities{}},
		// Later versions have no sessions, and so nothing that ties a client's calls into a run.
		SupportedProtocolVersions: slices.DeleteFunc(mcp.SupportedProtocolVersions(), func(v string) bool { return v > "2025-11-25" }),
	})
	for _, offer := range s.offers {
		server.AddTool(offer, func(ctx context.Context, request *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			return s.call(ctx, runOf(request), request), nil
		})
	}
	return server
}

// Serve answers one client, as over stdio, until its input ends or ctx does. If run is not empty,
// it names the run to start or go on with.
func (s *Server) Serve(ctx context.Context, in io.Reader, out io.Writer, run string) error {
	if run == "" {
		run = "mcp_" + strings.ToLower(rand.Text()[:16])
	} else if err := CheckRunName(run); err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(s.life, cancel)()
	server := s.protocol(func(*mcp.CallToolRequest) runName { return runName{name: run} })
	server.AddReceivingMiddleware(endingWith(ctx))
	return server.Run(ctx, &mcp.IOTransport{Reader: io.NopCloser(in), Writer: unclosed{out}})
}

// endingWith cancels requests when life ends. The SDK would wait for them, and one may be waiting
// for a person.
func endingWith(life context.Context) mcp.Middleware {
	return func(next mcp.MethodHandler) mcp.MethodHandler {
		return func(ctx context.Context, method string, request mcp.Request) (mcp.Result, error) {
			ctx, cancel := context.WithCancel(ctx)
			defer cancel()
			defer context.AfterFunc(life, cancel)()
			return next(ctx, method, request)
		}
	}
}

type unclosed struct{ io.Writer }

func (unclosed) Close() error { return nil }

// Close ends the connections, waits for the writes in progress, and frees the runs.
func (s *Server) Close() error {
	s.end()
	return s.runs.close()
}
