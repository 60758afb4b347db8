package mcptool

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/internal/redact"
	"github.com/toolgate/toolgate/tools/internal/web"
)

// A Server says how to reach an MCP server, and which of its tools to use.
type Server struct {
	// Name appears in errors, and before the name of a tool that collides with another.
	Name string

	// Command starts a server that speaks over stdio, in the folder Dir. Its environment is Env
	// and the few variables that a program needs to start, such as PATH and HOME, and those
	// that name proxies and certificate authorities.
	Command []string
	Dir     string
	Env     map[string]string

	// URL is the endpoint of a server that speaks streamable HTTP, or else the older transport, SSE.
	URL     string
	Headers map[string]string
	// SSE skips the attempt at streamable HTTP.
	SSE bool

	// Include and Exclude choose tools by the server's names for them, in which * matches any
	// text. An empty Include means all. A pattern that matches no tool is an error.
	Include, Exclude []string
	// TrustHints believes the server when it calls a tool read-only or idempotent. Without it,
	// every tool is a write.
	TrustHints bool
	// LockFile is a file that keeps a digest of each tool's first definition, so that a change between
	// two starts is noticed too. It is created if need be, and servers of different names may share it.
	LockFile string
	// Secrets are masked in the server's results and errors.
	Secrets []string
	// StartTimeout bounds connecting and listing the tools; 0 means a minute.
	StartTimeout time.Duration
	// OnSkip is told of each tool that is left out because its definition cannot be enforced.
	// It is also told if LockFile cannot be written. If it is nil, these are logged with log/slog.
	OnSkip func(error)
}

// Check reports what is wrong with the description, without starting anything.
func (s Server) Check() error {
	switch {
	case s.Name == "":
		return errors.New("an MCP server needs a name")
	case (len(s.Command) == 0) == (s.URL == ""):
		return errors.New("an MCP server needs either a command or a URL")
	case s.URL == "" && len(s.Headers) > 0, s.URL != "" && len(s.Env) > 0:
		return errors.New("an MCP server takes headers with a URL, and an environment with a command")
	case s.URL == "" && s.SSE:
		return errors.New("an MCP server that speaks SSE needs a URL")
	case s.URL != "":
		return web.CheckURL(s.URL)
	}
	return nil
}

// A Client is a connection to one server. If that is lost, the next call makes another, starting
// the server again if need be. A Client is safe for concurrent use.
type Client struct {
	server  Server
	secrets redact.Secrets
	offer   Offer
	tools   []toolgate.Tool // as first listed, under the server's own names
	catalog catalog
	changes changes

	open       context.Context // ends with Close
	markClosed context.CancelFunc
	connLock   chan struct{} // held to read or replace conn; a channel, so that a wait can be cancelled
	conn       *connection
}

// Connect reaches the server and lists its tools. The ctx bounds only that.
func Connect(ctx context.Context, server Server) (*Client, error) {
	if err := server.Check(); err != nil {
		return nil, err
	}
	server.Secrets = slices.Clip(server.Secrets)
	for name, value := range server.Headers {
		if strings.EqualFold(name, "Authorization") {
			server.Secrets = append(server.Secrets, web.Token(value))
		}
	}
	if server.URL == "" {
		server.Secrets = append(server.Secrets, proxyPasswords()...)
	}
	server.StartTimeout = cmp.Or(server.StartTimeout, time.Minute)
	c := &Client{server: server, secrets: redact.Secrets(nil).With(server.Secrets...), connLock: make(chan struct{}, 1)}
	c.catalog.listing, c.changes.wake = make(chan struct{}, 1), make(chan struct{}, 1)
	c.open, c.markClosed = context.WithCancel(context.Background())
	starting, cancel := context.WithTimeout(ctx, server.StartTimeout)
	defer cancel()
	conn, _, err := c.connect(starting)
	if err == nil {
		c.offer = c.offerOf(conn.session.InitializeResult())
		c.tools, err = c.listFirst(starting, conn)
	}
	if err == nil {
		go c.follow()
		return c, nil
	}
	c.Close()
	switch {
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case starting.Err() != nil:
		return nil, fmt.Errorf("MCP server %q did not answer within %v", server.Name, server.StartTimeout)
	}
	return nil, fmt.Errorf("MCP server %q: %s", server.Name, c.secrets.Hide(err.Error()))
}

// Name returns the name that the server was given.
func (c *Client) Name() string { return c.server.Name }

// Tools returns the server's tools as it first listed them. To use several servers together, see [Merge].
func (c *Client) Tools() []toolgate.Tool { return Merge(nil, c) }

// Close ends the connection and the calls in progress, and stops a server that it started.
func (c *Client) Close() {
	c.markClosed()
	c.connLock <- struct{}{}
	defer func() { <-c.connLock }()
	if c.conn != nil {
		c.conn.end()
	}
}

// connect returns a connection that is not known to be lost, and whether it had to be made.
func (c *Client) connect(ctx context.Context) (conn *connection, isNew bool, err error) {
	select {
	case c.connLock <- struct{}{}:
		defer func() { <-c.connLock }()
	case <-ctx.Done():
		return nil, false, ctx.Err()
	}
	if c.open.Err() != nil {
		return nil, false, errors.New("the client is closed")
	}
	if c.conn != nil && !c.conn.lost.Load() {
		return c.conn, false, nil
	}
	if c.conn != nil {
		c.conn.stopListening()
		go c.conn.session.Close() // which lets the calls that are still on it finish
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(c.open, cancel)()
	c.conn, err = dial(ctx, c.server, c.notified)
	if err == nil {
		c.catalog.stale.Store(true) // a server that has restarted may have other tools
		go c.subscribeAgain(c.conn)
	}
	return c.conn, true, err
}
