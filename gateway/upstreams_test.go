package gateway_test

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"image"
	"image/gif"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/toolgate/toolgate/gateway"
	"github.com/toolgate/toolgate/internal/testkit/cloudtest"
	"github.com/toolgate/toolgate/spend"
	"github.com/toolgate/toolgate/store"
	tt "github.com/toolgate/toolgate/toolgatetest"
)

// preferring makes a server the first upstream, and the rig's own the second.
func preferring(first *tt.Server) func(*gateway.Config) {
	return func(c *gateway.Config) {
		c.Upstreams = []gateway.Upstream{{BaseURL: first.URL, APIKey: first.Key}, {BaseURL: c.BaseURL, APIKey: c.APIKey}}
	}
}

func overloaded() tt.Reply { return tt.HTTPError(529, "Overloaded") }

func TestAThousandRequestsSucceedWhileAnUpstreamFails(t *testing.T) {
	// It asks for almost no rest, so that it is tried again and again.
	failing := tt.NewFunc(t, func(req *tt.Request) tt.Reply {
		if req.Stream {
			return tt.Text("Never.").Error(tt.After("", 0), 529, "Overloaded").Header("retry-after-ms", "1")
		}
		return overloaded().Header("retry-after-ms", "1")
	})
	r := newRig(t, preferring(failing))
	r.api.Respond(func(*tt.Request) tt.Reply { return tt.Text("Hello.") })
	var clients sync.WaitGroup
	for _, s := range []style{{}, {stream: true}, {openAI: true}, {openAI: true, stream: true}} {
		clients.Go(func() {
			c := r.chat(s)
			for range 250 {
				res, err := r.open(t.Context(), c.path(), c.body())
				if err != nil {
					t.Error(err)
					return
				}
				text, _ := io.ReadAll(res.Body)
				res.Body.Close()
				contains(t, string(text), "Hello.", "!Overloaded")
			}
		})
	}
	clients.Wait()
	var ledger spend.Cost
	for _, row := range r.rows() {
		ledger = ledger.Add(row.Cost)
	}
	bill := r.api.Bill()[tt.ModelName]
	if want := spend.Prices(nil).Cost(tt.ModelName, &bill); ledger != want || len(failing.Bill()) != 0 || len(r.api.Requests()) != 1000 {
		t.Errorf("the ledger has %v, and the bills %v and %v", ledger, want, failing.Bill())
	}
	if failed := len(failing.Requests()); failed == 0 || len(r.rows()) != 1000+failed {
		t.Errorf("the ledger has %d rows, with %d failed attempts", len(r.rows()), failed)
	}
}

func TestARunStaysWithTheUpstreamThatAnsweredIt(t *testing.T) {
	eachStyle(t, func(t *testing.T, s style) {
		first := tt.New(t, overloaded(), tt.Text("From the first."))
		r := newRig(t, preferring(first))
		c := r.chat(s).lookUp()
		r.api.Add(tt.Text("While it rests."), tt.Text("From the second."))
		r.chat(s).next().want(t, 200, "While")

		c.rig = r.another() // which has not seen the first upstream fail
		if c.next(); c.reply.Content.Text() != "From the second." {
			t.Errorf("the run moved: %s", c.reply.Content)
		}
		c.rig.chat(s).say("Anew.").next()
		if first.Remaining() != 0 {
			t.Error("a new run did not go to the first upstream")
		}
		contains(t, r.logs.String(), `"msg":"an upstream failed","upstream":"anthropic"`, "!"+first.Key)
	})
}

func TestFailoverEndsAtTheFirstByte(t *testing.T) {
	first := tt.New(t, tt.Text("Half of it.").Drop(tt.After("content_block_delta", 1)), tt.Text("Unseen.").Drop(tt.After("message_start", 1)))
	r := newRig(t, preferring(first))
	r.api.Add(tt.Text("Whole."))
	r.chat(style{stream: true}).try().want(t, 200, "event: error", "!Whole")
	r.another().chat(style{openAI: true, stream: true}).next().want(t, 200, "Whole.")
	if rows := r.rows(); len(rows) != 3 || rows[1].Cost.UpperBound == 0 || rows[2].Cost.Exact == 0 {
		t.Errorf("the attempts that broke off must count at their most: %+v", rows)
	}
}

func TestAHiddenRepairFailsOverInAStreamThatHasBegun(t *testing.T) {
	first := tt.New(t, tt.Text("Looking.").Call("get_order", badLookup), tt.Text("Cut.").Drop(tt.After("message_start", 1)))
	r := newRig(t, preferring(first))
	r.api.Add(tt.Call("get_order", orderA))
	c := r.chat(style{stream: true})
	c.next().want(t, 200, "Looking.", "!313.37")
	c.answer(ownOrder)
}

func TestTheErrorThatARetryMayCureIsPassedOn(t *testing.T) {
	first := tt.New(t, tt.HTTPError(401, "bad key"), tt.HTTPError(400, "It is wrong."))
	r := newRig(t, preferring(first))
	r.api.Add(tt.HTTPError(429, "Slow down.").Header("retry-after", "7"))
	if res := r.chat(plainClaude).try().want(t, 429, "Slow down."); res.Header.Get("Retry-After") != "7" {
		t.Errorf("the headers are %v", res.Header)
	}
	r.chat(plainClaude).try().want(t, 400, "It is wrong.") // both rest, and the second is not asked
}

func TestFallbackModels(t *testing.T) {
	eachStyle(t, func(t *testing.T, s style) {
		r := newRig(t, func(c *gateway.Config) {
			c.FallbackModels = []string{tt.ModelName, "claude-opus-5-6", "claude-haiku-4-5"}
		})
		r.key = r.newKey(store.Key{Name: "cheap", Models: []string{"claude-sonnet-*", "claude-haiku-*"}})
		r.api.Add(overloaded(), tt.Text("Hello.").Tokens(1_000_000, 0))
		c := r.chat(s)
		c.fields["max_tokens"], c.fields["output_config"] = "100000", `{"effort":"high"}`
		c.next().want(t, 200, `"claude-haiku-4-5`, "!sonnet")
		if rows := r.rows(); len(rows) != 2 || rows[1].Cost.Exact != spend.Dollar || r.last().MaxTokens != 64_000 {
			t.Errorf("the ledger has %+v", rows)
		}
		r.api.Add(overloaded(), tt.HTTPError(400, "Not for Haiku."), tt.HTTPError(404, "model: no such"))
		contains(t, r.chat(s).try().text, "Overloaded")
		r.chat(s).try().want(t, http.StatusNotFound) // a wrong name is not answered by another model
	})
}

func TestEachCloudBehindTheGateway(t *testing.T) {
	cloudtest.Isolate(t)
	for name, s := range styles {
		t.Run(name, func(t *testing.T) {
			aws, google := cloudtest.Bedrock(t, "us-east-1"), cloudtest.Vertex(t, "global")
			r := newRig(t, func(c *gateway.Config) {
				c.Aliases = map[string]string{tt.ModelName: "claude-sonnet-4-6"}
				c.Upstreams = []gateway.Upstream{
					{Provider: "bedrock", Region: "us-east-1", BaseURL: aws.URL},
					{Provider: "vertex", Region: "global", Project: cloudtest.Project, BaseURL: google.URL, CredentialsFile: google.ServiceAccount()},
				}
			})
			aws.API.Add(tt.Call("get_order", badLookup).Tokens(1_000_000, 0), tt.Call("get_order", orderA).Tokens(1_000_000, 0), overloaded(), overloaded())
			google.API.Add(tt.Text("Done.").Tokens(1_000_000, 0), tt.HTTPError(429, "quota"))
			c := r.chat(s)
			c.headers = []string{"Anthropic-Version", "2026-10-21"}
			c.next()
			c.answer(ownOrder).next().want(t, 200, "Done.")
			var lines []string
			for _, row := range r.rows() {
				lines = append(lines, row.Model+" "+row.Cost.Exact.String())
			}
			const bedrock = "us.anthropic.claude-sonnet-4-6"
			if got, want := strings.Join(lines, ", "), bedrock+" 3.30, "+bedrock+" 3.30, "+bedrock+" 0.00, vertex/global/claude-sonnet-4-6 3.00"; got != want {
				t.Errorf("the ledger has %s, want %s", got, want)
			}
			r.chat(s).try().want(t, 429, "Quota exceeded.")
			const count = `{"model":"claude-haiku-4-5","messages":[{"role":"user","content":"Hi"}]}`
			r.send("/v1/messages/count_tokens", count).want(t, 200, `{"input_tokens":`)
		})
	}
}

func TestAReloadChangesTheUpstreams(t *testing.T) {
	r, next := newRig(t), tt.New(t, tt.Text("From the new one."))
	r.config.Upstreams = []gateway.Upstream{{Provider: "bedrock"}}
	contains(t, fmt.Sprint(r.gate.Reload(r.config)), "upstream 1: region must be")
	r.config.Upstreams = []gateway.Upstream{{BaseURL: next.URL, APIKey: next.Key}}
	ok(t, r.gate.Reload(r.config))
	r.chat(plainClaude).next().want(t, 200, "new one")
}

func TestAnAliasFitsTheEffortAndTheLimit(t *testing.T) {
	r := newRig(t, func(c *gateway.Config) {
		c.Aliases = map[string]string{"fast": "claude-haiku-4-5", "old": "claude-sonnet-4-6"}
	})
	for model, want := range map[string]string{"fast": `[64000,32000]`, "old": `[100000,90000,{"effort":"high"}]`} {
		r.api.Add(tt.Text("Hi."))
		c := r.chat(plainClaude)
		c.fields = map[string]string{"model": quoted(model), "max_tokens": "100000", "output_config": `{"effort":"xhigh"}`,
			"thinking": `{"type":"enabled","budget_tokens":90000}`}
		c.next()
		if got := gjson.GetBytes(r.last().Body, "[max_tokens,thinking.budget_tokens,output_config]").Raw; got != want {
			t.Errorf("%s was sent %s, want %s", model, got, want)
		}
	}
}

func TestImagesAreLabelledByTheirBytes(t *testing.T) {
	r := newRig(t)
	var picture bytes.Buffer
	ok(t, gif.Encode(&picture, image.NewGray(image.Rect(0, 0, 8, 8)), nil))
	mislabelled := `{"type":"image","source":{"type":"base64","media_type":"image/png","data":"` + base64.StdEncoding.EncodeToString(picture.Bytes()) + `"}}`
	c := r.chat(plainClaude).lookUp()
	c.messages[2] = `{"role":"user","content":[{"type":"tool_result","tool_use_id":` + quoted(c.reply.Content.ToolUses()[0].ID) +
		`,"content":[{"type":"text","text":` + quoted(ownOrder) + `},` + mislabelled + `]},` + mislabelled + `]}`
	r.api.Add(tt.Text("Seen."))
	c.next()
	if body := string(r.last().Body); strings.Count(body, "image/gif") != 2 {
		t.Errorf("the API was sent %s", body)
	}
}
