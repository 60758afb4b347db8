//go:build unix

package conformance_test

import (
	"encoding/json"
	"errors"
	"net/http"
	"path/filepath"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/internal/config"
	"github.com/toolgate/toolgate/internal/testkit/storetest"
	"github.com/toolgate/toolgate/llm"
	tt "github.com/toolgate/toolgate/toolgatetest"
)

// ownDoors are those behind which toolgate runs the tools.
var ownDoors = map[string]door{
	"loop":    {open: openLoop},
	"session": {open: openSession},
	"mcp":     {open: openMCP, skip: hasUnknownTool},
}

// script has the model take the conversation's turns, and then end it unless it waits for a person.
func (p *project) script(c conversation) {
	for _, turn := range c.turns {
		reply := tt.Thinking("Let me see.")
		for _, call := range turn {
			reply = reply.Call(call.tool, call.input)
		}
		p.api.Add(reply)
	}
	if last := c.turns[len(c.turns)-1]; !strings.HasPrefix(last[0].want, "pending") {
		p.api.Add(tt.Text("Done."))
	}
}

func openLoop(p *project) func(conversation) {
	return func(c conversation) {
		p.script(c)
		p.toolgate(mayBeDenied, "run", c.name)
	}
}

func openSession(p *project) func(conversation) {
	ctx := p.t.Context()
	cfg, err := config.Load(filepath.Join(p.dir, "toolgate.yaml"))
	ok(p.t, err)
	values, err := cfg.RunContext(nil, nil)
	ok(p.t, err)
	tools, err := cfg.OpenTools(ctx)
	ok(p.t, err)
	p.t.Cleanup(func() { tools.Close() })
	gate, err := toolgate.NewGate(tools.Tools...)
	ok(p.t, err)
	runs := storetest.Open(p.t, p.location)
	return func(c conversation) {
		session, err := gate.Open(ctx, runs, toolgate.WithContext(values))
		ok(p.t, err)
		for i, turn := range c.turns {
			reply := &llm.Reply{StopReason: llm.StopToolUse}
			for j, call := range turn {
				reply.Content = append(reply.Content, call.use(i, j).Block())
			}
			if _, err := session.Answer(ctx, reply); !errors.Is(err, toolgate.ErrApproval) {
				ok(p.t, err)
			}
		}
		ok(p.t, session.Close(ctx))
	}
}

type bearer string

func (b bearer) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.Header.Set("Authorization", "Bearer "+string(b))
	return http.DefaultTransport.RoundTrip(r)
}

func openMCP(p *project) func(conversation) {
	client := &http.Client{Transport: bearer(p.newKey())}
	_, url := p.start("mcp", "--listen", "127.0.0.1:0")
	return func(c conversation) {
		transport := &mcp.StreamableClientTransport{Endpoint: url, HTTPClient: client}
		session, err := mcp.NewClient(&mcp.Implementation{Name: "test"}, nil).Connect(p.t.Context(), transport, nil)
		ok(p.t, err)
		defer session.Close()
		for _, call := range slices.Concat(c.turns...) {
			_, err := session.CallTool(p.t.Context(), &mcp.CallToolParams{Name: call.tool, Arguments: json.RawMessage(call.input)})
			ok(p.t, err)
		}
	}
}
