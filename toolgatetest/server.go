package toolgatetest

import (
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/anthropics/anthropic-sdk-go/v2/option"

	"github.com/toolgate/toolgate/claude"
	"github.com/toolgate/toolgate/llm"
)

// TB is the part of testing.TB that a Server uses.
type TB interface {
	Helper()
	Cleanup(func())
	Errorf(format string, args ...any)
	Fatalf(format string, args ...any)
}

// A Server answers /v1/messages from a script, and /v1/messages/count_tokens with an estimate.
// Its methods are safe for concurrent use.
type Server struct {
	URL string // such as http://127.0.0.1:41234
	Key string // a dummy key of this server's own, accepted in either auth header

	http     *http.Server
	client   *http.Client
	idPrefix string // keeps ids apart when a conversation moves between servers
	lastID   atomic.Int64
	anyModel atomic.Bool
	stated   sync.Map // the signatures that the script gave literally
	paused   sync.Map // the digest of the last block of each turn that stopped with pause_turn
	schemas  sync.Map // the tool schemas that were found valid

	mu             sync.Mutex
	script         []Reply
	respond        func(*Request) Reply
	requests       []*Request
	refusals       []Refusal
	expected       []string
	problems       []error
	inFlight, peak int
}

// New starts a server that gives the replies in order. When the test ends, the server stops and
// reports what [Server.Close] finds.
func New(t TB, script ...Reply) *Server {
	t.Helper()
	s, err := Start(script...)
	if err != nil {
		t.Fatalf("%v", err)
	}
	t.Cleanup(func() {
		t.Helper()
		if err := s.Close(); err != nil {
			t.Errorf("toolgatetest: %v", err)
		}
	})
	return s
}

// NewFunc is like [New], with replies from a function: see [Server.Respond].
func NewFunc(t TB, respond func(*Request) Reply) *Server {
	t.Helper()
	return New(t).Respond(respond)
}

// Start starts a server outside a test. The caller must close it.
func Start(script ...Reply) (*Server, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, fmt.Errorf("toolgatetest: %w", err)
	}
	s := &Server{
		URL:      "http://" + listener.Addr().String(),
		Key:      "dummy-key-" + rand.Text(),
		client:   &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 256}},
		idPrefix: rand.Text()[:8],
	}
	s.http = &http.Server{Handler: http.HandlerFunc(s.serve)}
	s.Add(script...)
	go s.http.Serve(listener)
	return s, nil
}

// Close stops the server and cuts the replies in progress. Its error lists the refusals that were
// not expected, those that were expected and never came, and the faults of the script.
func (s *Server) Close() error {
	s.http.Close()
	s.client.CloseIdleConnections()

	s.mu.Lock()
	defer s.mu.Unlock()
	problems := slices.Clone(s.problems)
	for _, refusal := range s.refusals {
		if !slices.ContainsFunc(s.expected, refusal.mentions) {
			problems = append(problems, fmt.Errorf("refused a request with %d: %s", refusal.Status, refusal.Message))
		}
	}
	for _, text := range s.expected {
		if !slices.ContainsFunc(s.refusals, func(r Refusal) bool { return r.mentions(text) }) {
			problems = append(problems, fmt.Errorf("expected a refusal that mentions %q, and there was none", text))
		}
	}
	const shown = 10
	if len(problems) > shown {
		problems = append(problems[:shown], fmt.Errorf("and %d more", len(problems)-shown))
	}
	return errors.Join(problems...)
}

// Add appends replies to the script.
func (s *Server) Add(script ...Reply) *Server {
	for _, reply := range script {
		s.trust(reply)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.script = append(s.script, script...)
	return s
}

// Respond sets the function that answers once the script is used up. It sees only valid requests
// for a message, and is called concurrently.
func (s *Server) Respond(respond func(*Request) Reply) *Server {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.respond = respond
	return s
}

// AllowAnyModel makes the server accept retired and unknown models.
func (s *Server) AllowAnyModel() *Server {
	s.anyModel.Store(true)
	return s
}

// ExpectRefusal declares that one or more requests will be refused with a message that contains
// text. A refused request uses up no reply.
func (s *Server) ExpectRefusal(text string) *Server {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.expected = append(s.expected, text)
	return s
}

// Options points a client of the official SDK at the server and shuts out the machine's own keys,
// base URL, proxy and tracer.
func (s *Server) Options() []option.RequestOption {
	return []option.RequestOption{
		option.WithoutEnvironmentDefaults(),
		option.WithBaseURL(s.URL),
		option.WithAPIKey(s.Key),
		option.WithoutOpenTelemetry(),
		option.WithHTTPClient(s.client),
	}
}

// ModelName is the model that [Server.Model] asks for.
const ModelName = "claude-sonnet-5-6"

// Model returns a model that talks to the server. For another, use claude.New(name, s.Options()...).
func (s *Server) Model() llm.Model { return claude.New(ModelName, s.Options()...) }

// Env returns the environment variables that point a subprocess at the server.
func (s *Server) Env() []string {
	return []string{"ANTHROPIC_BASE_URL=" + s.URL, "ANTHROPIC_API_KEY=" + s.Key}
}

// Requests returns the valid requests for a message, in order of arrival.
func (s *Server) Requests() []*Request { return s.requestsTo(messagesPath) }

// CountRequests returns the valid requests to count tokens, in order of arrival.
func (s *Server) CountRequests() []*Request { return s.requestsTo(countPath) }

func (s *Server) requestsTo(path string) []*Request {
	s.mu.Lock()
	defer s.mu.Unlock()
	var requests []*Request
	for _, req := range s.requests {
		if req.path == path {
			snapshot := *req // the bill may be written later
			requests = append(requests, &snapshot)
		}
	}
	return requests
}

// Refusals returns the requests that broke a rule. Scripted errors are not among them.
func (s *Server) Refusals() []Refusal {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.refusals)
}

// Remaining returns how many replies of the script are unused.
func (s *Server) Remaining() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.script)
}

// PeakInFlight returns the greatest number of replies that were in progress at once.
func (s *Server) PeakInFlight() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.peak
}

// Bill returns the total usage by model. A reply counts in full from the moment that it is chosen,
// even if it is cut or the client hangs up. An error in place of a reply costs nothing, and nor does
// a model that declines before any output, in a category that the API does not bill.
func (s *Server) Bill() map[string]llm.Usage {
	bill := map[string]llm.Usage{}
	for _, req := range s.Requests() {
		if req.Billed != nil {
			addToBill(bill, req.Model, *req.Billed)
		}
	}
	return bill
}

// A Refusal is the server's answer to a request that the real API would not accept.
type Refusal struct {
	Status  int
	Code    string // details.error_code, if any
	Message string // starts with the path of the fault, where it has one
	Body    []byte // of the request
}

func (r Refusal) mentions(text string) bool { return strings.Contains(r.Message, text) }

func (s *Server) newID(kind string) string {
	return fmt.Sprintf("%s_%s%06d", kind, s.idPrefix, s.lastID.Add(1))
}

func (s *Server) report(problem error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.problems = append(s.problems, problem)
}
