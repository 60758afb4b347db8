// Package dashboard serves the pages of "toolgate ui". It reads the journal and the ledger, and
// writes nothing but decisions on pending calls.
//
// The server renders whole pages, and scripts only keep them up to date. A decision must reach the
// call that a person read: card.go names each request for approval, decide.go records a decision
// on that request alone, and static/cards.js keeps every card where it is on the screen.
package dashboard

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"time"

	"github.com/toolgate/toolgate/internal/redact"
	"github.com/toolgate/toolgate/internal/timeline"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/spend"
)

// Config says what a dashboard shows.
type Config struct {
	Journal journal.Store
	Ledger  spend.Ledger
	Policy  redact.Policy
	// Budgets are today's caps. The ledger knows only those that were last spent under.
	Budgets []spend.Budget
	// Operator is recorded as who made each decision.
	Operator string
	// Resume goes on with a run whose pending calls have all been decided. It may take as long as
	// the run does. If it is nil, decisions are only recorded.
	Resume func(ctx context.Context, run, owner string) error
}

// A Server is a dashboard with an address.
type Server struct {
	// URL holds the token, which is all that it takes to read runs and approve calls.
	URL string

	config   Config
	source   *timeline.Source
	listener net.Listener
	token    string
	resumer  *resumer
}

// ErrNotLoopback means that other machines could reach the address.
var ErrNotLoopback = errors.New("the dashboard listens only on loopback, such as 127.0.0.1:8765; from another machine, use an SSH tunnel")

// Listen takes a loopback address. Call [Server.Serve] next.
func Listen(address string, config Config) (*Server, error) {
	host, port, err := net.SplitHostPort(address)
	if host == "" || host == "localhost" {
		host = "127.0.0.1"
	}
	if err != nil || !isLoopback(host) {
		return nil, fmt.Errorf("%q: %w", address, ErrNotLoopback)
	}
	listener, err := net.Listen("tcp", net.JoinHostPort(host, port))
	if err != nil {
		return nil, err
	}
	// The token is the first part of every path. A cookie would also go to each other port of this machine.
	token := strings.ToLower(rand.Text())
	return &Server{URL: "http://" + listener.Addr().String() + "/" + token + "/", config: config, listener: listener, token: token,
		source: &timeline.Source{Journal: config.Journal, Policy: config.Policy}}, nil
}

// Serve answers until ctx ends. It then waits for the runs that it resumed to come to rest.
func (s *Server) Serve(ctx context.Context) error {
	s.resumer = &resumer{ctx: ctx, resume: s.config.Resume, runs: map[string]*resumeState{}}
	defer s.resumer.wait()
	server := &http.Server{Handler: s.guard(s.routes()), ReadHeaderTimeout: 10 * time.Second}
	defer context.AfterFunc(ctx, func() { server.Close() })()
	err := server.Serve(s.listener)
	if ctx.Err() != nil {
		return nil
	}
	return err
}

func (s *Server) routes() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /{$}", s.page(s.overview))
	mux.Handle("GET /runs", s.page(s.runs))
	mux.Handle("GET /run", s.page(s.run))
	mux.Handle("GET /approvals", s.page(s.approvals))
	mux.Handle("GET /call", s.page(s.call))
	mux.Handle("GET /input", s.action(s.exactInput))
	mux.Handle("GET /runs.csv", s.action(s.downloadRuns))
	mux.Handle("GET /run.jsonl", s.action(s.downloadRun))
	mux.Handle("POST /decide", s.action(s.decide))
	mux.Handle("POST /resume", s.action(s.resume))
	mux.Handle("GET /static/{file}", http.FileServerFS(files))
	mux.Handle("GET /{page}", s.action(func(http.ResponseWriter, *http.Request) error { return errNoPage }))
	return mux
}

const maxFormBytes = 64 << 10

// guard lets through only the requests of someone who was given the URL, made from its own pages.
func (s *Server) guard(next http.Handler) http.Handler {
	next = http.MaxBytesHandler(http.StripPrefix("/"+s.token, next), maxFormBytes)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		h := w.Header()
		h.Set("Content-Security-Policy", "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; connect-src 'self'; "+
			"form-action 'self'; base-uri 'none'; frame-ancestors 'none'")
		h.Set("X-Content-Type-Options", "nosniff")
		h.Set("Referrer-Policy", "same-origin")
		h.Set("Cache-Control", "no-store")
		token, _, slash := strings.Cut(strings.TrimPrefix(r.URL.Path, "/"), "/")
		switch origin := r.Header.Get("Origin"); {
		case !isLoopback(hostOf(r)): // a name that some other site has pointed at this machine
			http.Error(w, "The dashboard answers only to localhost.", http.StatusForbidden)
		case origin != "" && origin != "http://"+r.Host:
			http.Error(w, "The dashboard takes no requests from other sites.", http.StatusForbidden)
		case subtle.ConstantTimeCompare([]byte(token), []byte(s.token)) != 1:
			http.Error(w, `Open the whole address that "toolgate ui" printed. Its token changes at each start.`, http.StatusUnauthorized)
		case !slash:
			http.Redirect(w, r, r.URL.Path+"/", http.StatusFound)
		default:
			next.ServeHTTP(w, r)
		}
	})
}

func hostOf(r *http.Request) string {
	if host, _, err := net.SplitHostPort(r.Host); err == nil {
		return host
	}
	return strings.Trim(r.Host, "[]")
}

func isLoopback(host string) bool {
	address, err := netip.ParseAddr(host)
	return host == "localhost" || err == nil && address.IsLoopback()
}
