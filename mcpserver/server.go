package mcpserver

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/tools/mcptool"
)

// Config says what to serve.
type Config struct {
	Tools []toolgate.Tool
	// Upstreams are MCP servers whose instructions, resources and prompts are passed on to every
	// caller, without passing the gate. Their tools are served only if they are among Tools.
	Upstreams []*mcptool.Client
	// Store keeps the runs. If it is nil, they are kept in memory, where the oldest are forgotten.
	Store toolgate.Store
	// Options apply to every run, for example [toolgate.WithContext] and [toolgate.WithBudgets].
	Options []toolgate.RunOption
	// Version is what the server reports as its own.
	Version string
}

// A Server answers MCP clients. It is safe for concurrent use.
type Server struct {
	version   string
	upstreams upstreams
	runs      *runs
	logs      *writeLogs
	calls     *callGroup

	mu         sync.Mutex // held to replace the tools, and to read or change sdkServers
	served     atomic.Pointer[servedTools]
	sdkServers map[*mcp.Server]bool // one for each stdio connection and HTTP handler

	open       context.Context // ends when Close has seen the last call answered
	markClosed context.CancelFunc
}

// New compiles the tools, and reports every bad definition.
func New(config Config) (*Server, error) {
	gate, err := toolgate.NewGate(config.Tools...)
	if err != nil {
		return nil, err
	}
	served, err := newServedTools(gate, config.Tools)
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
		version:    config.Version,
		upstreams:  slices.Clone(config.Upstreams),
		logs:       &writeLogs{journal: config.Store.Journal(), held: map[string]chan struct{}{}},
		calls:      newCallGroup(),
		sdkServers: map[*mcp.Server]bool{},
	}
	s.served.Store(served)
	s.runs = &runs{served: &s.served, store: config.Store, options: config.Options, held: map[string]*run{}}
	s.open, s.markClosed = context.WithCancel(context.Background())
	for _, upstream := range s.upstreams {
		upstream.OnChange(s.announce)
	}
	return s, nil
}

// newSDKServer returns a server whose transport must attach an [exchange] to each call. It is told
// of changes until it is given to dropSDKServer.
func (s *Server) newSDKServer() *mcp.Server {
	options := &mcp.ServerOptions{
		Capabilities: &mcp.ServerCapabilities{Tools: &mcp.ToolCapabilities{ListChanged: true}},
		// Later versions have no sessions, and so nothing that ties a client's calls into a run.
		SupportedProtocolVersions: slices.DeleteFunc(mcp.SupportedProtocolVersions(), func(v string) bool { return v > "2025-11-25" }),
	}
	s.upstreams.describe(options)
	server := mcp.NewServer(&mcp.Implementation{Name: "toolgate", Version: s.version}, options)
	server.AddReceivingMiddleware(s.upstreams.relay)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.offer(server, s.served.Load(), &servedTools{})
	s.sdkServers[server] = true
	return server
}

func (s *Server) dropSDKServer(server *mcp.Server) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.sdkServers, server)
}

// Close turns new calls away, lets the writes in progress finish and be answered, and then ends the
// connections and frees the runs.
func (s *Server) Close() error {
	s.calls.drain()
	s.markClosed()
	return s.runs.close()
}
