package mcpserver

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/auth"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/tidwall/gjson"

	"github.com/toolgate/toolgate/llm"
)

// RunHeader is the header in which an HTTP client may name its run.
const RunHeader = "Toolgate-Run"

const (
	sessionHeader = "Mcp-Session-Id"
	// maxEnvelope is the room for all of a message but a call's input. It is also the limit on a
	// handshake, which the SDK keeps for as long as its session.
	maxEnvelope = 64 << 10
	maxBody     = llm.MaxInputBytes + maxEnvelope
)

// Handler serves streamable HTTP. Every request needs a bearer token, and one from a browser
// needs its Origin among those given.
//
// A session ends after a day without a request. Past 1,000 idle sessions, the owner with the most loses
// its oldest, whose client gets status 404 and must connect again.
func (s *Server) Handler(authenticate Authenticator, origins ...string) http.Handler {
	h := &httpHandler{authenticate: authenticate, origins: origins, sessions: &httpSessions{byID: map[string]*httpSession{}}}
	server := s.newSDKServer()
	server.AddReceivingMiddleware(h.sessions.register)
	context.AfterFunc(s.open, func() {
		for session := range server.Sessions() {
			go session.Close()
		}
	})
	h.sdk = mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, &mcp.StreamableHTTPOptions{
		SessionTimeout:      24 * time.Hour,
		MaxRequestBodyBytes: maxBody,
		// The token and the Origin check already stop DNS rebinding, and this would refuse a reverse proxy.
		DisableLocalhostProtection: true,
	})
	return h
}

type httpHandler struct {
	authenticate Authenticator
	origins      []string
	sessions     *httpSessions
	sdk          http.Handler
}

func (h *httpHandler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if origin := r.Header.Get("Origin"); origin != "" && !slices.Contains(h.origins, origin) {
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
	caller, err := h.callerOf(r)
	if errors.Is(err, ErrForbidden) {
		http.Error(w, err.Error(), http.StatusForbidden)
		return
	}
	retry, mustWait := errors.AsType[*RetryError](err)
	if err != nil && !mustWait {
		http.Error(w, "invalid token", http.StatusUnauthorized)
		return
	}
	var message gjson.Result
	if !mustWait || caller.Owner != "" {
		message, err = peekAtMessage(w, r)
		if err != nil {
			refuseBody(w, err)
			return
		}
	}
	// To turn away a cancel would lead to a repeated write, and to turn away an answer would lose an approval.
	startsNothing := message.IsObject() && (!message.Get("method").Exists() || message.Get("method").Str == cancelMethod)
	if mustWait && !startsNothing {
		w.Header().Set("Retry-After", fmt.Sprint(math.Ceil(retry.After.Seconds())))
		http.Error(w, retry.Error(), retry.Status)
		return
	}
	h.serveCaller(w, r, caller, message)
}

func (h *httpHandler) callerOf(r *http.Request) (Caller, error) {
	words := strings.Fields(r.Header.Get("Authorization"))
	if len(words) != 2 || !strings.EqualFold(words[0], "Bearer") {
		return Caller{}, auth.ErrInvalidToken
	}
	return h.authenticate(r.Context(), words[1])
}

// peekAtMessage returns the request's body, and leaves it for the SDK to read again.
func peekAtMessage(w http.ResponseWriter, r *http.Request) (gjson.Result, error) {
	limit := int64(maxBody)
	if r.Header.Get(sessionHeader) == "" {
		limit = maxEnvelope
	}
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, limit))
	r.Body = io.NopCloser(bytes.NewReader(body))
	return gjson.ParseBytes(body), err
}

func refuseBody(w http.ResponseWriter, err error) {
	if tooLarge, ok := errors.AsType[*http.MaxBytesError](err); ok {
		http.Error(w, fmt.Sprintf("the request's body is over %d bytes", tooLarge.Limit), http.StatusRequestEntityTooLarge)
		return
	}
	http.Error(w, "the request's body cannot be read", http.StatusBadRequest)
}

// serveCaller passes an authenticated request to the SDK.
func (h *httpHandler) serveCaller(w http.ResponseWriter, r *http.Request, caller Caller, message gjson.Result) {
	session := h.sessions.enter(r.Header.Get(sessionHeader), caller.Owner)
	defer h.sessions.leave(session)
	session.conn.setCaller(caller)
	if message.Get("method").Str == cancelMethod {
		session.conn.cancelled(message.Get("params"))
	}

	x := newExchange(r.Context(), session.conn, strings.Clone(message.Get("id").String()), caller, r.Header.Get(RunHeader))
	defer x.end()
	// The SDK binds a session to its user only if the id is not empty.
	token := &auth.TokenInfo{UserID: "owner " + caller.Owner, Extra: map[string]any{exchangeKey: x, sessionKey: session}}
	withToken := auth.RequireBearerToken(
		func(context.Context, string, *http.Request) (*auth.TokenInfo, error) { return token, nil },
		&auth.RequireBearerTokenOptions{AllowMissingExpiration: true})
	withToken(h.sdk).ServeHTTP(answerWriter{w, x}, r)
}

// An answerWriter tells an exchange whether what the SDK wrote has left the process.
type answerWriter struct {
	http.ResponseWriter
	exchange *exchange
}

func (w answerWriter) Write(p []byte) (int, error) {
	// Checked first, since a client may hang up as soon as it has read its answer.
	connected := w.exchange.clientWaiting.Err() == nil
	n, err := w.ResponseWriter.Write(p)
	if err != nil {
		w.exchange.wrote(false)
		return n, err
	}
	flushErr := http.NewResponseController(w.ResponseWriter).Flush()
	w.exchange.wrote(connected && (flushErr == nil || errors.Is(flushErr, http.ErrNotSupported)))
	return n, nil
}

func (w answerWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }
