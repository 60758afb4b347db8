package gateway_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/ape"
	"github.com/toolgate/toolgate/gateway"
	"github.com/toolgate/toolgate/internal/completions"
	"github.com/toolgate/toolgate/internal/sse"
	"github.com/toolgate/toolgate/internal/testkit/storetest"
	"github.com/toolgate/toolgate/internal/wire"
	"github.com/toolgate/toolgate/llm"
	"github.com/toolgate/toolgate/spend"
	"github.com/toolgate/toolgate/store"
	tt "github.com/toolgate/toolgate/toolgatetest"
)

func ok(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A rig is a gateway with a store, a key and a strict server behind it.
type rig struct {
	t      testing.TB
	api    *tt.Server
	store  *store.Store
	config gateway.Config
	gate   *gateway.Gateway
	url    string
	key    string
	logs   *logs
}

type logs struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (l *logs) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *logs) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

func shopPolicy(t testing.TB) gateway.Policy {
	program, err := ape.Load("testdata/shop.ape")
	ok(t, err)
	return gateway.Policy{Contracts: program, Context: toolgate.Context{"customer": "c-17"}}
}

func newRig(t testing.TB, changes ...func(*gateway.Config)) *rig {
	r := &rig{t: t, api: tt.New(t), logs: &logs{}}
	r.config = gateway.Config{APIKey: r.api.Key, BaseURL: r.api.URL, Policy: shopPolicy(t), ApprovalWait: -1,
		Logger: slog.New(slog.NewJSONHandler(r.logs, nil))}
	for _, change := range changes {
		change(&r.config)
	}
	if r.config.Store == nil {
		r.config.Store = storetest.Open(t, storetest.SQLite(t))
	}
	r.store = r.config.Store
	r.key = r.newKey(store.Key{Name: "shop", Budget: spend.Budget{Total: 100 * spend.Dollar, Allowance: spend.Dollar}})
	return r.another()
}

// another returns a further instance on the same store.
func (r *rig) another() *rig {
	next := *r
	var err error
	next.gate, err = gateway.New(r.config)
	ok(r.t, err)
	server := httptest.NewServer(next.gate)
	r.t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
		next.gate.Close()
	})
	next.url = server.URL
	return &next
}

func (r *rig) setPolicy(policy gateway.Policy) {
	r.config.Policy = policy
	ok(r.t, r.gate.Reload(r.config))
}

func (r *rig) newKey(key store.Key) string {
	secret, err := r.store.Keys().Create(r.t.Context(), key)
	ok(r.t, err)
	return secret
}

func (r *rig) last() *tt.Request {
	all := r.api.Requests()
	return all[len(all)-1]
}

// rows returns the ledger, oldest first.
func (r *rig) rows() []spend.Row {
	rows, err := r.store.Ledger().Rows(r.t.Context(), spend.Filter{})
	ok(r.t, err)
	slices.Reverse(rows)
	return rows
}

// open sends a request. Headers are pairs of a name and a value.
func (r *rig) open(ctx context.Context, path, body string, headers ...string) (*http.Response, error) {
	method := http.MethodPost
	if body == "" {
		method = http.MethodGet
	}
	req, _ := http.NewRequestWithContext(ctx, method, r.url+path, strings.NewReader(body))
	req.Header.Set("Authorization", "Bearer "+r.key)
	for pair := range slices.Chunk(headers, 2) {
		req.Header.Set(pair[0], pair[1])
	}
	return wire.Client().Do(req)
}

type response struct {
	*http.Response
	text string
}

func (r *rig) send(path, body string, headers ...string) response {
	r.t.Helper()
	res, err := r.open(r.t.Context(), path, body, headers...)
	ok(r.t, err)
	defer res.Body.Close()
	text, err := io.ReadAll(res.Body)
	ok(r.t, err)
	if path == responsesPath {
		text = withoutEchoedTools(text)
	}
	return response{res, string(text)}
}

func (res response) want(t testing.TB, status int, parts ...string) response {
	t.Helper()
	if res.StatusCode != status {
		t.Fatalf("status %d, want %d: %s", res.StatusCode, status, res.text)
	}
	contains(t, res.text, parts...)
	return res
}

func contains(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if absent, negated := strings.CutPrefix(part, "!"); strings.Contains(text, absent) == negated {
			t.Errorf("want %s in: %.3000s", part, text)
		}
	}
}

func eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// A style is a way for a client to talk to the gateway.
type style struct{ openAI, legacy, responses, stream bool }

var (
	plainClaude = style{}
	styles      = map[string]style{
		"claude": {}, "claude streamed": {stream: true},
		"openai": {openAI: true}, "openai streamed": {openAI: true, stream: true},
		"functions": {openAI: true, legacy: true}, "functions streamed": {openAI: true, legacy: true, stream: true},
		"responses": {openAI: true, responses: true}, "responses streamed": {openAI: true, responses: true, stream: true},
	}
)

func eachStyle(t *testing.T, test func(t *testing.T, s style)) {
	for name, s := range styles {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, s)
		})
	}
}

var shopTools = [][2]string{
	{"get_order", `{"type":"object","required":["id"],"properties":{"id":{"type":"string"}}}`},
	{"refund", `{"type":"object","required":["id","amount"],"properties":{"id":{"type":"string"},"amount":{"type":"number","minimum":1}}}`},
}

const (
	orderA    = `{"id":"A"}`
	ownOrder  = `{"id":"A","customer":"c-17","total":40}`
	refund30  = `{"id":"A","amount":30}`
	badLookup = `{"id":313.37}` // no timestamp or signature has that number by chance
)

// A chat is a client's conversation. It sends back just what it was given, as the official clients do.
type chat struct {
	*rig
	style
	messages []string
	headers  []string
	fields   map[string]string
	reply    *llm.Reply
}

func (r *rig) chat(s style) *chat {
	return (&chat{rig: r, style: s, fields: map[string]string{"thinking": `{"type":"adaptive"}`}}).say("Refund my order.")
}

func quoted(text string) string {
	out, _ := json.Marshal(text)
	return string(out)
}

func (c *chat) say(text string) *chat {
	c.messages = append(c.messages, `{"role":"user","content":`+quoted(text)+`}`)
	return c
}

func (c *chat) path() string {
	if c.responses {
		return responsesPath
	}
	if c.openAI {
		return "/v1/chat/completions"
	}
	return "/v1/messages"
}

func (c *chat) body() string {
	list, format := "tools", `{"name":%q,"input_schema":%s}`
	if c.legacy {
		list, format = "functions", `{"name":%q,"parameters":%s}`
	} else if c.openAI {
		format = `{"type":"function","function":{"name":%q,"parameters":%s}}`
	}
	var tools []string
	for _, tool := range shopTools {
		tools = append(tools, fmt.Sprintf(format, tool[0], tool[1]))
	}
	body := fmt.Sprintf(`{"model":%q,"max_tokens":2000,"stream":%t,%q:[%s],"messages":[%s]}`,
		tt.ModelName, c.stream, list, strings.Join(tools, ","), strings.Join(c.messages, ","))
	if c.openAI && c.stream {
		body, _ = sjson.SetRaw(body, "stream_options", `{"include_usage":true}`)
	}
	for name, value := range c.fields {
		body, _ = sjson.SetRaw(body, name, value)
	}
	if c.responses {
		return asResponsesRequest(body)
	}
	return body
}

func (c *chat) try() response {
	c.t.Helper()
	return c.send(c.path(), c.body(), c.headers...)
}

// next asks for a turn, and adds it to the conversation.
func (c *chat) next() response {
	c.t.Helper()
	res := c.try().want(c.t, http.StatusOK)
	c.hear(c.parse(res.text))
	return res
}

func (c *chat) hear(reply *llm.Reply) *chat {
	c.reply = reply
	uses := c.reply.Content.ToolUses()
	message, _ := json.Marshal(llm.Message{Role: llm.Assistant, Content: c.reply.Content})
	if c.openAI {
		message = []byte(`{"role":"assistant","content":` + quoted(c.reply.Content.Text()) + `}`)
		for _, use := range uses {
			function := fmt.Sprintf(`{"name":%q,"arguments":%s}`, use.Name, quoted(string(use.Input)))
			if c.legacy {
				message, _ = sjson.SetRawBytes(message, "function_call", []byte(function))
			} else {
				message, _ = sjson.SetRawBytes(message, "tool_calls.-1", fmt.Appendf(nil, `{"id":%q,"type":"function","function":%s}`, use.ID, function))
			}
		}
	}
	c.messages = append(c.messages, string(message))
	return c
}

func (c *chat) parse(text string) *llm.Reply {
	c.t.Helper()
	if c.responses {
		return replyIn(finalResponse(c.t, text, c.stream))
	}
	var stream wire.Stream = &wire.Assembler{}
	parse := wire.ParseReply
	if c.openAI {
		assembler := &completions.Assembler{}
		stream, parse = assembler, assembler.Parse
	}
	if !c.stream {
		reply, err := parse([]byte(text))
		ok(c.t, err)
		return reply
	}
	for events := sse.NewReader(strings.NewReader(text)); !stream.Done(); {
		event, err := events.Next()
		if err == nil {
			err = stream.Feed(event)
		}
		if err != nil {
			c.t.Fatalf("%v in:\n%s", err, text)
		}
	}
	reply, err := stream.Reply()
	ok(c.t, err)
	return reply
}

// answer gives a result for each call of the last turn.
func (c *chat) answer(results ...string) *chat {
	c.t.Helper()
	uses := c.reply.Content.ToolUses()
	if len(uses) != len(results) {
		c.t.Fatalf("the client got %d calls, not %d: %s", len(uses), len(results), c.reply.Content)
	}
	var blocks llm.Content
	for i, use := range uses {
		switch {
		case c.legacy:
			c.messages = append(c.messages, fmt.Sprintf(`{"role":"function","name":%q,"content":%s}`, use.Name, quoted(results[i])))
		case c.openAI:
			c.messages = append(c.messages, fmt.Sprintf(`{"role":"tool","tool_call_id":%q,"content":%s}`, use.ID, quoted(results[i])))
		default:
			blocks = append(blocks, llm.ToolResult{ID: use.ID, Text: results[i]}.Block())
		}
	}
	if blocks != nil {
		message, _ := json.Marshal(llm.Message{Role: llm.User, Content: blocks})
		c.messages = append(c.messages, string(message))
	}
	return c
}

// lookUp takes the conversation as far as an order that may be refunded.
func (c *chat) lookUp() *chat {
	c.t.Helper()
	c.api.Add(tt.Call("get_order", orderA))
	c.next()
	return c.answer(ownOrder)
}

func (c *chat) copy() *chat {
	other := *c
	other.messages = slices.Clone(c.messages)
	return &other
}

// extends fails unless a request's prompt begins with all of an earlier one's, as the cache needs.
func extends(t testing.TB, later, earlier *tt.Request) {
	t.Helper()
	if len(later.Messages) <= len(earlier.Messages) {
		t.Fatalf("%d messages follow %d", len(later.Messages), len(earlier.Messages))
	}
	a, _ := json.Marshal([]any{earlier.System, earlier.Tools, earlier.Messages})
	b, _ := json.Marshal([]any{later.System, later.Tools, later.Messages[:len(earlier.Messages)]})
	if canonical(a) != canonical(b) {
		t.Errorf("the prompt changed from\n%s\nto\n%s", a, b)
	}
}

// canonical leaves out the gateway's cache markers, which are no part of the prompt.
func canonical(text []byte) string {
	text = bytes.ReplaceAll(text, []byte(`,"cache_control":{"type":"ephemeral"}`), nil)
	return gjson.GetBytes(text, `@pretty:{"sortKeys":true}`).Raw
}
