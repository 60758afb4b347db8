package mcptool

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/internal/redact"
	"github.com/toolgate/toolgate/tools/internal/web"
)

const sessionHeader = "Mcp-Session-Id"

// maxErrorBody is how much is read of a response that is no success.
const maxErrorBody = 64 << 10

func (c *connection) overHTTP(server Server) mcp.Transport {
	transport := roundTripper{conn: c, headers: server.Headers, secrets: redact.Secrets(nil).With(server.Secrets...)}
	c.http = &http.Client{Transport: transport, CheckRedirect: web.SameOrigin}
	if server.SSE {
		return &sseTransport{client: c.http, address: server.URL}
	}
	return &mcp.StreamableClientTransport{
		Endpoint:             server.URL,
		HTTPClient:           c.http,
		MaxRetries:           2,    // these resume a broken answer; they do not send the call again
		DisableStandaloneSSE: true, // its failure would end the calls in progress; see listen
	}
}

// A roundTripper adds headers to the SDK's requests, and notes in an exchange how its POST ended.
type roundTripper struct {
	conn    *connection
	headers map[string]string
	secrets redact.Secrets
}

func (t roundTripper) RoundTrip(request *http.Request) (*http.Response, error) {
	ctx, connected := web.Watch(request.Context())
	request = request.Clone(ctx)
	x, _ := ctx.Value(exchangeKey{}).(*exchange)
	if x == nil || request.Method != http.MethodPost {
		x = &exchange{} // nobody reads the outcome
	}
	for _, headers := range []map[string]string{t.headers, x.headers} {
		for name, value := range headers {
			request.Header.Set(name, value)
		}
	}
	// The SDK tells only its own type of connection about the version, and it sees ours instead.
	version := t.conn.version.Load()
	if version != nil {
		request.Header.Set("Mcp-Protocol-Version", *version)
	}

	response, err := http.DefaultTransport.RoundTrip(request)
	var failed outcome
	switch {
	case err != nil:
	case response.StatusCode/100 != 2:
		failed = t.readFailure(request, response)
	case !strings.HasPrefix(response.Header.Get("Content-Type"), "text/event-stream"): // the SDK bounds events
		response.Body = http.MaxBytesReader(nil, response.Body, mcp.DefaultMaxEventSize)
	}

	x.mu.Lock()
	defer x.mu.Unlock()
	x.sent = x.sent || connected.Load()
	x.httpStatus = failed.httpStatus
	x.serverError, x.httpError, x.sessionExpired = failed.serverError, failed.httpError, failed.sessionExpired
	if err != nil {
		x.httpError = web.Failure(err, x.sent)
		return nil, err
	}
	// The SDK answers most error statuses by closing the connection, and with it the other calls in
	// progress. An error from here ends only this request. The handshake needs to see the response.
	if version != nil && request.Method == http.MethodPost && response.StatusCode >= 400 {
		return nil, x.httpError
	}
	return response, nil
}

// readFailure reads the server's reason from a response that is no success. The body can be read again.
func (t roundTripper) readFailure(request *http.Request, response *http.Response) outcome {
	body, _ := io.ReadAll(io.LimitReader(response.Body, maxErrorBody)) // the status is reason enough
	response.Body.Close()
	response.Body = io.NopCloser(bytes.NewReader(body))

	// Not through the SDK's decoder, which refuses the null id that such errors often have.
	var answer struct{ Error *jsonrpc.Error }
	err := json.Unmarshal(body, &answer)
	failed := outcome{httpStatus: response.StatusCode}
	var reason string
	switch {
	case err == nil && answer.Error != nil && answer.Error.Code != 0:
		failed.serverError, reason = answer.Error, describe(answer.Error)
	case !strings.HasPrefix(response.Header.Get("Content-Type"), "text/html"):
		reason = strings.TrimSpace(string(body))
	}
	failed.httpError = web.Refusal(response, fmt.Sprintf("%.*s", maxShown, t.secrets.Hide(reason)))

	hasSession := request.Method == http.MethodPost && (request.Header.Get(sessionHeader) != "" || t.conn.overSSE)
	aboutTheCall := failed.serverError != nil &&
		(failed.serverError.Code == jsonrpc.CodeInvalidParams || failed.serverError.Code == jsonrpc.CodeInternalError)
	switch {
	case aboutTheCall && failed.serverError.Code == jsonrpc.CodeInternalError && response.StatusCode < 500:
		failed.httpError = toolgate.OutcomeUnknown(errors.New(failed.httpError.Error()))
	case aboutTheCall || !hasSession:
	case response.StatusCode == http.StatusNotFound:
		failed.sessionExpired = true
		t.conn.lost.Store(true)
	case response.StatusCode == http.StatusBadRequest:
		// Many servers say 400 of a session that they have forgotten. The call is sent again only
		// on the words that the TypeScript and Python SDKs use for that.
		failed.sessionExpired = strings.Contains(strings.ToLower(reason), "no valid session id")
		t.conn.lost.Store(true)
	}
	return failed
}
