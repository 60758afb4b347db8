package mcptool

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/toolgate/toolgate/internal/redact"
	"github.com/toolgate/toolgate/tools/internal/process"
	"github.com/toolgate/toolgate/tools/internal/web"
)

// inherited are the variables that a program needs in order to start, on Unix or Windows.
var inherited = []string{"PATH", "HOME", "TMPDIR", "LANG", "SYSTEMROOT", "COMSPEC", "PATHEXT", "USERPROFILE", "APPDATA", "LOCALAPPDATA", "TEMP"}

func (l *link) overStdio(server Server) mcp.Transport {
	l.stderr = &tail{secrets: redact.Secrets(nil).With(server.Secrets...)}
	cmd := exec.CommandContext(context.Background(), server.Command[0], server.Command[1:]...)
	cmd.Dir, cmd.Stderr, cmd.WaitDelay, cmd.Env = server.Dir, l.stderr, time.Second, []string{}
	for _, name := range inherited {
		if value, ok := os.LookupEnv(name); ok {
			cmd.Env = append(cmd.Env, name+"="+value)
		}
	}
	for name, value := range server.Env {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	process.Isolate(cmd)
	l.cmd = cmd
	return &mcp.CommandTransport{Command: cmd, TerminateDuration: time.Second}
}

// A tail keeps the end of what a server wrote to stderr, which is where it says why it stopped.
type tail struct {
	secrets redact.Secrets
	mu      sync.Mutex
	text    []byte
}

const tailKept, tailShown = 16 << 10, 1000

func (t *tail) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.text = append(t.text, p...)
	t.text = t.text[max(0, len(t.text)-tailKept):]
	return len(p), nil
}

func (t *tail) explain(cause error) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	why := "the server exited"
	if !errors.Is(cause, io.EOF) && !errors.Is(cause, syscall.EPIPE) && !strings.HasSuffix(cause.Error(), io.EOF.Error()) {
		why = fmt.Sprintf("the connection broke (%v)", cause)
	}
	if text := strings.TrimSpace(t.secrets.Hide(string(t.text))); text != "" {
		return fmt.Errorf("%s; it last wrote %q", why, text[max(0, len(text)-tailShown):])
	}
	return errors.New(why)
}

func (l *link) overHTTP(server Server) mcp.Transport {
	return &mcp.StreamableClientTransport{
		Endpoint:             server.URL,
		HTTPClient:           &http.Client{Transport: roundTripper{l, server.Headers}, CheckRedirect: web.SameOrigin},
		MaxRetries:           2, // these resume a broken answer; they do not send the call again
		DisableStandaloneSSE: true,
	}
}

type roundTripper struct {
	link    *link
	headers map[string]string
}

func (t roundTripper) RoundTrip(request *http.Request) (*http.Response, error) {
	ctx, connected := web.Watch(request.Context())
	request = request.Clone(ctx)
	for name, value := range t.headers {
		request.Header.Set(name, value)
	}
	// The SDK tells only its own connection of the version, and sees the link in its place.
	if version := t.link.version.Load(); version != nil {
		request.Header.Set("Mcp-Protocol-Version", *version)
	}
	response, err := http.DefaultTransport.RoundTrip(request)
	if err == nil && !strings.HasPrefix(response.Header.Get("Content-Type"), "text/event-stream") { // the SDK bounds events
		response.Body = http.MaxBytesReader(nil, response.Body, mcp.DefaultMaxEventSize)
	}
	if x, ok := ctx.Value(exchangeKey{}).(*exchange); ok && request.Method == http.MethodPost {
		x.mu.Lock()
		defer x.mu.Unlock()
		x.sent = x.sent || connected.Load()
		switch x.status, x.failure = 0, nil; {
		case err != nil:
			x.failure = web.Failure(err, x.sent)
		case response.StatusCode/100 != 2:
			x.status, x.failure = response.StatusCode, web.Refusal(response, "")
		}
	}
	return response, err
}
