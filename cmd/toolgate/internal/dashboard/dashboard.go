// Package dashboard serves the pages and the JSON API of "toolgate ui".
//
// Every request passes access.go, which finds who sent it, and then the least role that routes.go or
// api.go states for its path. Pages and the API share the code that reads and changes things, and
// differ only in how they answer.
//
// The server renders whole pages, and scripts only keep them up to date. A decision must reach the
// call that a person read: card.go names each request for approval, decide.go records a decision
// on that request alone, and static/cards.js keeps every card where it is on the screen.
package dashboard

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/toolgate/toolgate/internal/config"
	"github.com/toolgate/toolgate/internal/redact"
	"github.com/toolgate/toolgate/internal/timeline"
	"github.com/toolgate/toolgate/spend"
	"github.com/toolgate/toolgate/store"
)

// Config says what a dashboard shows.
type Config struct {
	Store *store.Store
	// Settings is called for each request. It returns the same pointer until they change.
	Settings func() (*Settings, error)
	// Operator is recorded as who acted, for requests to the secret address.
	Operator string
	// ClientSecret is the dashboard's at the identity provider. It is empty for a public client.
	ClientSecret string
	// TLS is nil to serve plain HTTP.
	TLS *tls.Config
	// Resume goes on with a run that has no call left to decide. It may take as long as the run
	// does. If it is nil, decisions are only recorded.
	Resume func(ctx context.Context, run, owner string) error
}

// Settings are what a project's config says at one time.
type Settings struct {
	config.UI
	Policy redact.Policy
	// Budgets are today's caps, apart from those of keys.
	Budgets []spend.Budget
	// Policies are the names of those that a key can be put under.
	Policies []string
	// NoConfig means that today's caps are not known, so those that were last spent under are shown.
	NoConfig bool
}

// A snapshot is one version of the settings, with the reader of runs that masks as they say.
type snapshot struct {
	*Settings
	source *timeline.Source
}

// A Server is a dashboard with an address.
type Server struct {
	// URL is the address to open. Unless people must sign in, it holds the secret that gives an admin's rights.
	URL string

	config     Config
	listener   net.Listener
	origin     string // of the listener
	secret     string
	resumer    *resumer
	latest     atomic.Pointer[snapshot]
	provider   atomic.Pointer[provider]
	mustSignIn atomic.Bool // once it is set, the secret address is closed for good
}

// ErrAddress means that the dashboard will not listen on the address as it is set up.
var ErrAddress = errors.New("the dashboard cannot listen there")

// Listen takes an address, which is on loopback if it names no host. Call [Server.Serve] next.
func Listen(ctx context.Context, address string, c Config) (*Server, error) {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return nil, fmt.Errorf("%q: %w: write it like 127.0.0.1:8765", address, ErrAddress)
	}
	if host == "" || host == "localhost" {
		host = "127.0.0.1"
	}
	// The secret is the first part of every path. A cookie would also go to each other port of this machine.
	s := &Server{config: c, secret: strings.ToLower(rand.Text())}
	settings, err := c.Settings()
	if err != nil {
		return nil, err
	}
	if !config.IsLoopback(host) {
		if err := s.checkPublic(ctx, settings); err != nil {
			return nil, fmt.Errorf("%q: %w", address, err)
		}
		s.mustSignIn.Store(true)
	}
	mustSignIn, err := s.needsSignIn(ctx, settings)
	if err != nil {
		return nil, err
	}
	if s.listener, err = net.Listen("tcp", net.JoinHostPort(host, port)); err != nil {
		return nil, err
	}
	s.origin = "http://" + s.listener.Addr().String()
	if c.TLS != nil {
		s.origin, s.listener = "https://"+s.listener.Addr().String(), tls.NewListener(s.listener, c.TLS)
	}
	if s.URL = s.origin + "/"; !mustSignIn {
		s.URL += s.secret + "/"
	}
	return s, nil
}

// checkPublic refuses to face other machines unless people can sign in.
func (s *Server) checkPublic(ctx context.Context, settings *Settings) error {
	hasUsers, err := s.config.Store.Users().Any(ctx)
	switch {
	case err != nil:
		return err
	case settings.OIDC != nil && settings.URL == "":
		return fmt.Errorf("%w: off loopback, set ui.url to the address that the identity provider is to send people back to", ErrAddress)
	case settings.OIDC == nil && !hasUsers:
		return fmt.Errorf(`%w: off loopback people must sign in, so run "toolgate users create NAME --role admin", or set ui.oidc`, ErrAddress)
	}
	return nil
}

// Serve answers until ctx ends. It then waits for the runs that it resumed to come to rest.
func (s *Server) Serve(ctx context.Context) error {
	s.resumer = &resumer{ctx: ctx, resume: s.config.Resume, runs: map[string]*resumeState{}}
	defer s.resumer.wait()
	server := &http.Server{Handler: s.guard(s.routes()), ReadHeaderTimeout: 10 * time.Second, ReadTimeout: time.Minute,
		IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 64 << 10}
	defer context.AfterFunc(ctx, func() { server.Close() })()
	err := server.Serve(s.listener)
	if ctx.Err() != nil {
		return nil
	}
	return err
}

// current returns the settings as they are now.
func (s *Server) current() (*snapshot, error) {
	settings, err := s.config.Settings()
	if err != nil {
		return nil, err
	}
	latest := s.latest.Load()
	if latest == nil || latest.Settings != settings {
		latest = &snapshot{settings, &timeline.Source{Journal: s.config.Store.Journal(), Policy: settings.Policy, FilterMasked: true}}
		s.latest.Store(latest)
	}
	return latest, nil
}
