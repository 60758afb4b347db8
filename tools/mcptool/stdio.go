package mcptool

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/url"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/tidwall/gjson"

	"github.com/toolgate/toolgate/internal/redact"
	"github.com/toolgate/toolgate/tools/internal/process"
)

const (
	// exitTime is how long a program has to exit when its input ends, and again after SIGTERM.
	exitTime = time.Second
	// maxShown is how much of a server's own text goes into an error or a line of the log.
	maxShown = 1000
)

// inherited are the variables that a program needs in order to start, on Unix or Windows.
var inherited = []string{"PATH", "HOME", "TMPDIR", "LANG", "SYSTEMROOT", "COMSPEC", "PATHEXT", "USERPROFILE", "APPDATA", "LOCALAPPDATA", "TEMP"}

// proxies and authorities are the variables without which a program cannot reach the internet from
// behind a company's proxy. Programs differ on the letter case of the first.
var (
	proxies     = []string{"HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "all_proxy", "no_proxy", "NODE_USE_ENV_PROXY"}
	authorities = []string{"SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS", "NODE_USE_SYSTEM_CA", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "UV_NATIVE_TLS"}
)

// proxyPasswords returns those that a program inherits, and so might print.
func proxyPasswords() (passwords []string) {
	for _, name := range proxies {
		value := os.Getenv(name)
		if !strings.Contains(value, "://") {
			value = "http://" + value
		}
		address, err := url.Parse(value)
		if err != nil {
			continue
		}
		if password, _ := address.User.Password(); len(password) >= 4 { // a shorter one would mask ordinary words
			passwords = append(passwords, password)
		}
	}
	return passwords
}

// A program is a server that speaks over stdio, one message to a line. It takes the place of the
// SDK's transport, which ends the connection at the first line that is not a message.
type program struct {
	name   string
	cmd    *exec.Cmd
	output *recentOutput

	writing sync.Mutex
	stdin   io.WriteCloser

	// Only one goroutine reads.
	lines    *bufio.Scanner
	unread   []jsonrpc.Message // the rest of a batch
	answered bool              // a message has arrived

	closing sync.Once
}

func newProgram(server Server) *program {
	output := &recentOutput{secrets: redact.Secrets(nil).With(server.Secrets...)}
	cmd := exec.CommandContext(context.Background(), server.Command[0], server.Command[1:]...)
	cmd.Dir, cmd.Stderr, cmd.WaitDelay, cmd.Env = server.Dir, output, exitTime, []string{}
	for _, name := range slices.Concat(inherited, proxies, authorities) {
		if value, ok := os.LookupEnv(name); ok {
			cmd.Env = append(cmd.Env, name+"="+value)
		}
	}
	for name, value := range server.Env {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	process.Isolate(cmd)
	return &program{name: server.Name, cmd: cmd, output: output}
}

// Connect starts the program.
func (p *program) Connect(context.Context) (mcp.Connection, error) {
	stdout, err := p.cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	p.stdin, err = p.cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	p.lines = bufio.NewScanner(stdout)
	p.lines.Buffer(nil, mcp.DefaultMaxLineLength)
	err = p.cmd.Start()
	if err != nil {
		return nil, err
	}
	return p, nil
}

func (p *program) SessionID() string { return "" }

func (p *program) Write(_ context.Context, message jsonrpc.Message) error {
	line, err := jsonrpc.EncodeMessage(message)
	if err != nil {
		return err
	}
	p.writing.Lock()
	defer p.writing.Unlock()
	_, err = p.stdin.Write(append(line, '\n'))
	return err
}

// Read returns the next message, and logs the lines before it that hold none.
func (p *program) Read(context.Context) (jsonrpc.Message, error) {
	for len(p.unread) == 0 {
		if !p.lines.Scan() {
			return nil, p.readError()
		}
		line := p.lines.Bytes()
		p.unread = decodeLine(line)
		if p.unread != nil {
			break
		}
		// A greeting may lack its line break. Later on, a message in the middle of a line is more
		// likely to be one that the server is logging.
		if start := bytes.IndexByte(line, '{'); start > 0 && !p.answered {
			p.unread = decodeLine(line[start:])
			if len(p.unread) == 1 && isResponse(p.unread[0]) {
				line = line[:start]
			} else {
				p.unread = nil
			}
		}
		p.log(string(line))
	}
	message := p.unread[0]
	p.unread, p.answered = p.unread[1:], true
	return message, nil
}

func (p *program) readError() error {
	if errors.Is(p.lines.Err(), bufio.ErrTooLong) {
		return fmt.Errorf("the server wrote a line of over %d MiB", mcp.DefaultMaxLineLength>>20)
	}
	return cmp.Or(p.lines.Err(), io.EOF)
}

// decodeLine returns the message or the batch of messages in a line, or nil if it is something else.
func decodeLine(line []byte) []jsonrpc.Message {
	if !gjson.ValidBytes(line) {
		return nil
	}
	var messages []jsonrpc.Message
	for _, item := range gjson.ParseBytes(line).Array() { // an object counts as a list of one
		message, err := jsonrpc.DecodeMessage([]byte(item.Raw))
		if err != nil {
			return nil
		}
		messages = append(messages, message)
	}
	return messages
}

func isResponse(message jsonrpc.Message) bool {
	_, ok := message.(*jsonrpc.Response)
	return ok
}

func (p *program) log(line string) {
	if strings.TrimSpace(line) == "" {
		return
	}
	fmt.Fprintln(p.output, line)
	slog.Warn("toolgate: an MCP server wrote a line that is not JSON-RPC", "server", p.name,
		"line", fmt.Sprintf("%.*s", maxShown, p.output.secrets.Hide(line)))
}

// Close stops the program in the order that the protocol asks for: it ends the input, then sends
// SIGTERM, then kills. It also kills what the program leaves behind, such as the real server under
// a launcher.
func (p *program) Close() error {
	p.closing.Do(func() {
		p.stdin.Close()
		exited := make(chan struct{})
		go func() {
			p.cmd.Wait() // also closes stdout, which ends Read
			close(exited)
		}()
		exitsInTime := func() bool {
			select {
			case <-exited:
				return true
			case <-time.After(exitTime):
				return false
			}
		}
		if !exitsInTime() {
			err := p.cmd.Process.Signal(syscall.SIGTERM)
			if err == nil {
				exitsInTime()
			}
		}
		p.cmd.Cancel()
		exitsInTime()
	})
	return nil
}

// recentOutput keeps the end of what a program wrote besides messages, which is where it says why
// it stopped.
type recentOutput struct {
	secrets redact.Secrets
	mu      sync.Mutex
	text    []byte
}

// outputKept is well above maxShown, so that a secret is whole when it is masked.
const outputKept = 16 << 10

func (o *recentOutput) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.text = append(o.text, p...)
	o.text = o.text[max(0, len(o.text)-outputKept):]
	return len(p), nil
}

func (o *recentOutput) explain(cause error) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	why := "the server exited"
	if !errors.Is(cause, io.EOF) && !errors.Is(cause, syscall.EPIPE) && !strings.HasSuffix(cause.Error(), io.EOF.Error()) {
		why = fmt.Sprintf("the connection broke (%v)", cause)
	}
	if text := strings.TrimSpace(o.secrets.Hide(string(o.text))); text != "" {
		return fmt.Errorf("%s; it last wrote %q", why, text[max(0, len(text)-maxShown):])
	}
	return errors.New(why)
}
