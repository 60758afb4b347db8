package main

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"time"

	"github.com/toolgate/toolgate/toolgatetest"
)

// A client is a program that uses toolgate serve.
type client struct {
	*trial
	url, key string
}

// overGateway measures toolgate serve while use is its client.
func (t *trial) overGateway(use func(*client)) usage {
	if t.key == "" {
		t.key = strings.TrimSpace(t.run(0, "toolgate", "keys", "create", "shop", "--budget", "10000"))
	}
	return t.serve(func(url string) { use(&client{t, url, t.key}) }, "serve", "--listen", "127.0.0.1:0")
}

// post sends a request whose response must have want in it, and returns that response.
func (c *client) post(want, path string, body object) []byte {
	req := must(http.NewRequest("POST", c.url+path, strings.NewReader(encode(body))))
	req.Header = http.Header{"Authorization": {"Bearer " + c.key}, "Anthropic-Version": {"2023-06-01"}, "Content-Type": {"application/json"}}
	response := must(http.DefaultClient.Do(req))
	defer response.Body.Close()
	got := must(io.ReadAll(response.Body))
	c.expect(bytes.Contains(got, []byte(want)), "%s gave %.300s", path, got)
	return got
}

// A door takes a client through the steps of one run.
type door func(c *client, run int, steps []step)

// throughDoor measures runs that pass the shop's rules. Shape gives their number and length.
func throughDoor(config string, use door, shape func(size int) (runs, steps int)) func(*trial, int) usage {
	return func(t *trial, size int) usage {
		t.openShop(config)
		runs, steps := shape(size)
		return t.overGateway(func(c *client) {
			for run := range runs {
				use(c, run, shopSteps(run, steps))
			}
		})
	}
}

func shortRuns(calls int) (runs, steps int) { return calls / 4, 4 }
func oneRun(calls int) (runs, steps int)    { return 1, calls }

func (t *trial) propose(s step) {
	t.model.Add(toolgatetest.Text("One moment.").CallWithID(s.id, s.tool, s.input).Tokens(100, 10))
}

func (c *client) askClaude(want string, run int, earlier []step) {
	schema := object{"type": "object"}
	c.post(want, "/v1/messages", object{"model": "claude-sonnet-5-6", "max_tokens": 1000, "messages": claudeMessages(run, earlier),
		"tools": []object{{"name": "get_order", "input_schema": schema}, {"name": "refund", "input_schema": schema}}})
}

func claudeRoute(c *client, run int, steps []step) {
	for i, s := range steps {
		c.propose(s)
		c.askClaude(s.id, run, steps[:i])
	}
}

func responsesRoute(stored bool) door {
	schema := object{"type": "object"}
	tools := []object{{"type": "function", "name": "get_order", "parameters": schema}, {"type": "function", "name": "refund", "parameters": schema}}
	return func(c *client, run int, steps []step) {
		var previous struct{ ID string }
		for i, s := range steps {
			body := object{"model": "gpt-5", "tools": tools, "store": stored, "input": responsesItems(run, steps[:i])}
			if stored && i > 0 {
				body["previous_response_id"], body["input"] = previous.ID, []object{steps[i-1].responsesResult()}
			}
			c.propose(s)
			check(json.Unmarshal(c.post(s.id, "/v1/responses", body), &previous))
		}
	}
}

func (c *client) askToCall(verdict string, run int, s step) {
	c.post(`"verdict":"`+verdict, "/v1/calls", object{"run": fmt.Sprint(run), "id": s.id, "tool": s.tool, "input": json.RawMessage(s.input)})
}

func callsAPI(c *client, run int, steps []step) {
	for _, s := range steps {
		c.askToCall("admitted", run, s)
		c.post(`"verdict":"admitted"`, "/v1/calls/results", object{"run": fmt.Sprint(run), "id": s.id, "status": "ok", "output": s.output})
	}
}

func hookEvents(run int, s step) (events []object) {
	for _, name := range []string{"PreToolUse", "PostToolUse"} {
		events = append(events, object{"hook_event_name": name, "session_id": fmt.Sprint("session-", run), "tool_use_id": s.id,
			"tool_name": "mcp__shop__" + s.tool, "tool_input": json.RawMessage(s.input)})
	}
	events[1]["tool_response"] = []object{{"type": "text", "text": s.output}}
	return events
}

func hookByHTTP(c *client, run int, steps []step) {
	for _, s := range steps {
		for _, event := range hookEvents(run, s) {
			c.expect(string(c.post("", "/v1/hook", event)) == "{}", "the hook did not pass %s", s.id)
		}
	}
}

// localHook measures the process that judges a session's last call.
func localHook(t *trial, calls int) (last usage) {
	t.openShop("")
	for _, s := range shopSteps(0, calls) {
		for i, event := range hookEvents(0, s) {
			cmd := t.command("toolgate", "hook")
			cmd.Stdin = strings.NewReader(encode(event))
			output, err := cmd.Output()
			t.expect(err == nil && len(output) == 0, "the hook did not pass %s: %s", s.id, output)
			if i == 0 {
				last = t.usage()
			}
		}
	}
	return last
}

// holdRefunds leaves a refund waiting in each of n runs.
func holdRefunds(t *trial, n int) usage {
	t.openShop("gateway: {approval_wait: 0s}")
	return t.overGateway(func(c *client) {
		for run := range n {
			lookup := shopSteps(run, 1)
			claudeRoute(c, run, lookup)
			t.propose(largeRefund(run))
			c.askClaude("approval_pending", run, lookup)
		}
	})
}

// approveAll loads the queue once, and approves each of its calls.
func approveAll(t *trial, n int) usage {
	holdRefunds(t, n)
	return t.serve(func(url string) {
		t.fetch("Over $100.", must(http.NewRequest("GET", url+"approvals", nil)))
		for run := range n {
			var list struct{ Approvals []struct{ Run, Call string } }
			check(json.Unmarshal(t.fetch("refund", must(http.NewRequest("GET", url+"api/v1/approvals?limit=1", nil))), &list))
			path := fmt.Sprintf("api/v1/runs/%s/calls/%s/decision", list.Approvals[0].Run, largeRefund(run).id)
			(&client{trial: t, url: url}).post(`"approved"`, path, object{"approved": true})
		}
	}, "ui")
}

func deliverApproved(t *trial, n int) usage {
	approveAll(t, n)
	return t.overGateway(func(c *client) {
		for run := range n {
			c.askClaude(largeRefund(run).id, run, shopSteps(run, 1))
		}
	})
}

// waitForApproval has n requests wait at once, for five seconds.
func waitForApproval(t *trial, n int) usage {
	holdRefunds(t, n)
	t.openShop("gateway: {approval_wait: 5s}")
	return t.overGateway(func(c *client) {
		var waiting sync.WaitGroup
		for run := range n {
			waiting.Go(func() { c.askClaude("approval_pending", run, shopSteps(run, 1)) })
		}
		waiting.Wait()
	})
}

// afterGatewayRuns measures a command on a store with that many calls of the gateway's.
func afterGatewayRuns(want string, args ...string) func(*trial, int) usage {
	return func(t *trial, calls int) usage {
		throughDoor(recordFull, claudeRoute, shortRuns)(t, calls)
		return t.prints(want, "toolgate", args...)
	}
}

// webhooks refuses n calls of one run, and waits for an event about each.
func webhooks(t *trial, n int) usage {
	arrived := make(chan struct{}, n)
	receiver := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { arrived <- struct{}{} }))
	defer receiver.Close()
	t.openShop(fmt.Sprintf("webhooks: [{url: %q, secret: whsec_%s}]", receiver.URL, base64.StdEncoding.EncodeToString(make([]byte, 32))))
	return t.overGateway(func(c *client) {
		for i := range n {
			c.askToCall("refused", 0, shopStep(0, 2*i+1))
		}
		for range n {
			select {
			case <-arrived:
			case <-time.After(time.Minute):
				t.expect(false, "an event did not arrive")
			}
		}
	})
}
