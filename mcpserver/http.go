package mcpserver

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"math"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/auth"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/llm"
)

// RunHeader is the header in which an HTTP client may name its run.
const RunHeader = "Toolgate-Run"

// A Caller is who a token stands for.
type Caller struct {
	// Owner keeps this caller's runs and connections apart from those of others.
	Owner string
	// Options apply to the caller's runs, after [Config.Options].
	Options []toolgate.RunOption
}

// An Authenticator finds the caller for a bearer token, on every request. Any error refuses the
// request, and unless it is a [*RetryError] the client is told only that its token is wrong.
type Authenticator func(ctx context.Context, token string) (Caller, error)

// A RetryError from an [Authenticator] says that the same token may work later.
type RetryError struct {
	Status int // of the answer, such as 429 or 503
	After  time.Duration
}

func (e *RetryError) Error() string {
	return fmt.Sprintf("%s: try again in %s", http.StatusText(e.Status), e.After)
}

// Token returns an Authenticator that accepts one token, as the owner "mcp".
func Token(token string) Authenticator {
	want := sha256.Sum256([]byte(token))
	return func(_ context.Context, given string) (Caller, error) {
		if got := sha256.Sum256([]byte(given)); subtle.ConstantTimeCompare(got[:], want[:]) != 1 {
			return Caller{}, errors.New("wrong token")
		}
		return Caller{Owner: "mcp"}, nil
	}
}

// Handler serves streamable HTTP. Every request needs a bearer token, and one from a browser
// needs its Origin among those given.
func (s *Server) Handler(authenticate Authenticator, origins ...string) http.Handler {
	server := s.protocol(runOfRequest)
	server.AddReceivingMiddleware(endingWith(s.life), endingWithRequest)
	context.AfterFunc(s.life, func() {
		for session := range server.Sessions() {
			go session.Close()
		}
	})
	streamable := mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, &mcp.StreamableHTTPOptions{
		SessionTimeout:      24 * time.Hour,
		MaxRequestBodyBytes: llm.MaxInputBytes + 64<<10,
		// The token and the Origin check already stop DNS rebinding, and this would refuse a reverse proxy.
		DisableLocalhostProtection: true,
	})
	authenticated := requireCaller(authenticate, streamable)

	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if origin := r.Header.Get("Origin"); origin != "" && !slices.Contains(origins, origin) {
			http.Error(w, "this Origin is not allowed", http.StatusForbidden)
			return
		}
		// An empty name is refused too: it is an unset variable, and would quietly lose the history.
		if names := r.Header.Values(RunHeader); len(names) > 0 {
			if err := CheckRunName(names[0]); err != nil {
				http.Error(w, RunHeader+": "+err.Error(), http.StatusBadRequest)
				return
			}
		}
		authenticated.ServeHTTP(w, r)
	})
}

// requireCaller authenticates ahead of the SDK, which cannot tell a client to wait.
func requireCaller(authenticate Authenticator, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		caller, err := Caller{}, auth.ErrInvalidToken
		if words := strings.Fields(r.Header.Get("Authorization")); len(words) == 2 && strings.EqualFold(words[0], "Bearer") {
			caller, err = authenticate(r.Context(), words[1])
		}
		if retry, ok := errors.AsType[*RetryError](err); ok {
			w.Header().Set("Retry-After", fmt.Sprint(math.Ceil(retry.After.Seconds())))
			http.Error(w, retry.Error(), retry.Status)
			return
		}
		auth.RequireBearerToken(func(context.Context, string, *http.Request) (*auth.TokenInfo, error) {
			if err != nil {
				return nil, auth.ErrInvalidToken
			}
			// The SDK binds a session to its user only if the id is not empty.
			return &auth.TokenInfo{UserID: "owner " + caller.Owner, Extra: map[string]any{"caller": caller, "request": r.Context()}}, nil
		}, &auth.RequireBearerTokenOptions{AllowMissingExpiration: true})(next).ServeHTTP(w, r)
	})
}

// endingWithRequest cancels a call whose HTTP request is dropped, since its answer can no longer be sent.
func endingWithRequest(next mcp.MethodHandler) mcp.MethodHandler {
	return func(ctx context.Context, method string, request mcp.Request) (mcp.Result, error) {
		if call, ok := request.(*mcp.CallToolRequest); ok {
			return endingWith(call.Extra.TokenInfo.Extra["request"].(context.Context))(next)(ctx, method, request)
		}
		return next(ctx, method, request)
	}
}

func runOfRequest(request *mcp.CallToolRequest) runName {
	name := request.Extra.Header.Get(RunHeader)
	if name == "" { // hashed, since a session's id does not belong in a journal
		sum := sha256.Sum256([]byte(request.Session.ID()))
		name = fmt.Sprintf("mcp_%x", sum[:10])
	}
	return runName{request.Extra.TokenInfo.Extra["caller"].(Caller), name}
}
