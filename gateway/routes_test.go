package gateway_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/toolgate/toolgate/gateway"
	"github.com/toolgate/toolgate/internal/testkit/testenv"
	"github.com/toolgate/toolgate/store"
	tt "github.com/toolgate/toolgate/toolgatetest"
)

const hello = `{"model":"claude-sonnet-5-6","max_tokens":100,"messages":[{"role":"user","content":"Hi"}]}`

// behind puts a handler in the place of the API.
func behind(t *testing.T, api http.HandlerFunc) func(*gateway.Config) {
	server := httptest.NewServer(api)
	t.Cleanup(server.Close)
	return func(c *gateway.Config) { c.BaseURL = server.URL }
}

func TestRecordedExchangesPassUnchanged(t *testing.T) {
	files, _ := filepath.Glob(filepath.Join(testenv.Data(t, "recorded"), "*.json"))
	var want tt.Exchange
	var answer, sent string
	requests := 0
	r := newRig(t, behind(t, func(w http.ResponseWriter, req *http.Request) {
		body, _ := io.ReadAll(req.Body)
		sent, requests = string(body), requests+1
		w.Header().Set("Content-Type", want.ContentType)
		w.WriteHeader(want.Status)
		io.WriteString(w, answer)
	}), func(c *gateway.Config) { c.NoCache = true })
	r.key = r.newKey(store.Key{Name: "uncapped"})
	passed := 0
	for _, file := range files {
		exchanges, err := tt.ReadRecording(file)
		ok(t, err)
		for i := range exchanges {
			want, requests = exchanges[i], 0
			if json.Unmarshal(want.Response, &answer) != nil {
				answer = string(want.Response)
			}
			res := r.send(want.Path, string(want.Request))
			if requests == 1 && sent == string(want.Request) && res.StatusCode == want.Status && res.text == answer {
				passed++
			} else if filepath.Base(file) == "pydantic-ai-tool_search_eval_anthropic-114ef3.json" && i == 4 {
				res.want(t, 400, "/ticker: unknown field") // the model really did make an invalid call
			} else {
				t.Errorf("%s, exchange %d: %d requests, equal: %t; status %d: %.400s", filepath.Base(file), i, requests, sent == string(want.Request), res.StatusCode, res.text)
			}
		}
	}
	if passed != 219 {
		t.Errorf("%d exchanges passed", passed)
	}
}

func TestAutoGensRequestsAreAnsweredInTheirStyle(t *testing.T) {
	files, _ := filepath.Glob(filepath.Join(testenv.Data(t, "autogen-requests"), "*.json"))
	r := newRig(t, func(c *gateway.Config) { c.Aliases = map[string]string{"claude-3-sonnet-20240229": tt.ModelName} })
	for _, file := range files {
		body, err := os.ReadFile(file)
		ok(t, err)
		reply, member, finish := tt.Text("Hello."), "content", "stop"
		function := gjson.GetBytes(body, "[functions.0,tools.0.function]|0")
		if function.Exists() {
			input := map[string]any{}
			for _, name := range function.Get("parameters.required").Array() {
				input[name.Str] = map[string]any{"string": "x", "number": 1, "integer": 1}[function.Get("parameters.properties."+name.Str+".type").Str]
				if choice := function.Get("parameters.properties." + name.Str + ".enum.0"); choice.Exists() {
					input[name.Str] = choice.Value()
				}
			}
			text, _ := json.Marshal(input)
			reply, member, finish = tt.Call(function.Get("name").Str, string(text)), "tool_calls.0.function.arguments", "tool_calls"
			if gjson.GetBytes(body, "functions").Exists() {
				member, finish = "function_call.arguments", "function_call"
			}
		}
		r.api.Add(reply)
		choice := gjson.Get(r.send("/v1/chat/completions", string(body)).want(t, 200).text, "choices.0")
		if choice.Get("message."+member).Str == "" || choice.Get("finish_reason").Str != finish {
			t.Errorf("%s got %s", filepath.Base(file), choice)
		}
	}
	if len(files) != 19 {
		t.Errorf("there are %d bodies", len(files))
	}
}

func TestWhatIsUnknownPassesThrough(t *testing.T) {
	const stream = "event: message_start\ndata: {\"type\":\"message_start\",\"novel\":1,\"message\":{\"content\":[],\"usage\":{\"input_tokens\":3}}}  \n\n" +
		": a comment\n\nevent: novelty\ndata: not JSON\n\n" +
		"event: content_block_start\ndata: {\"type\":\"content_block_start\",\"index\":0,\"content_block\":{\"type\":\"tool_use\",\"id\":\"t\",\"name\":\"get_order\",\"input\":{},\"new\":9007199254740993}}\n\n" +
		"event: content_block_delta\ndata: {\"type\":\"content_block_delta\",\"index\":0,\"delta\":{\"type\":\"input_json_delta\",\"partial_json\":\"{\\\"id\\\": \\\"A\\\"}\"}}\n\n" +
		"event: novelty\ndata: {\"type\":\"novelty\"}\n\nevent: content_block_stop\ndata: {\"type\":\"content_block_stop\",\"index\":0}\n\n" +
		"event: message_delta\ndata: {\"type\":\"message_delta\",\"delta\":{\"stop_reason\":\"tool_use\"},\"usage\":{\"output_tokens\":3}}\n\n" +
		"event: message_stop\ndata: {\"type\":\"message_stop\"}\n\n"
	var got *http.Request
	var body []byte
	r := newRig(t, behind(t, func(w http.ResponseWriter, req *http.Request) {
		got = req
		body, _ = io.ReadAll(req.Body)
		w.Header().Set("Content-Type", "text/event-stream")
		w.Header().Set("Request-Id", "req_1")
		io.WriteString(w, stream)
	}))
	c := r.chat(style{stream: true})
	c.fields["novel"], c.messages[0] = `{ "n": 9007199254740993 }`, `{"role":"user","novel":1,"content":"Hi"}`
	sent := c.body()
	for version, header := range map[string]string{"2023-06-01": "X-Api-Key", "2026-10-21": "Authorization"} {
		res := r.send("/v1/messages?beta=true&other=1", sent, "Anthropic-Version", version, "Anthropic-Beta", "a,b", "Cookie", "private",
			"Authorization", "Bearer from-its-environment", "X-Api-Key", r.key)
		if res.text != stream || string(body) != sent || res.Header.Get("Request-Id") != "req_1" {
			t.Errorf("it sent %s and answered %s", body, res.text)
		}
		contains(t, fmt.Sprint(got.URL, got.Header), "?beta=true ", version, "a,b", "!private", "!environment", "!"+r.key)
		contains(t, got.Header.Get(header), r.config.APIKey)
	}
}

func TestOtherPathsAndBadRequestsAreRefused(t *testing.T) {
	r := newRig(t)
	for _, path := range []string{"/v1/messages/batches", "/v1/complete", "/v1/responses/compact", "/v1/messages/", "//v1/messages", "/v1/models/../messages", "/"} {
		r.send(path, hello, "Anthropic-Version", "2023-06-01").want(t, 404, `{"type":"error"`)
	}
	r.send("/v1/embeddings", hello).want(t, 404, `{"error":{"message"`)
	for body, want := range map[string]string{
		`{"model":`:                                        "not valid JSON",
		`{"max_tokens":1,"messages":[]}`:                   "model",
		`{"max_tokens":9,` + hello[1:]:                     "appears twice",
		`{"thread":{"type":"create"},` + hello[1:]:         `"error_code":"thread_unsupported_request"`,
		strings.Replace(hello, `"max_tokens":100,`, "", 1): "max_tokens",
	} {
		r.send("/v1/messages", body).want(t, 400, `"type":"invalid_request_error"`, want)
	}
	r.send("/v1/chat/completions", `{"n":2,`+hello[1:]).want(t, 400, `{"error":{"message":"n: only 1`)
	if n := len(r.api.Requests()) + len(r.rows()); n != 0 {
		t.Errorf("%d things happened", n)
	}
}

func TestCountingSeesTheHiddenTurnsAndCostsNothing(t *testing.T) {
	r := newRig(t)
	r.api.Add(wrongThenRight...)
	c := r.chat(plainClaude)
	c.next()
	body := strings.Replace(c.answer(ownOrder).body(), `"max_tokens":2000,"stream":false,`, "", 1)
	r.send("/v1/messages/count_tokens", body).want(t, 200, "input_tokens")
	if contains(t, string(r.api.CountRequests()[0].Body), "313.37"); len(r.rows()) != 2 {
		t.Errorf("the ledger has %d rows", len(r.rows()))
	}
}

func TestAliasesAndAllowedModels(t *testing.T) {
	aliases := map[string]string{"claude-3-*": "claude-haiku-4-5", "claude-3-opus*": "claude-opus-5-6", "fast": "claude-haiku-4-5"}
	r := newRig(t, func(c *gateway.Config) { c.Aliases = aliases })
	r.api.Respond(func(*tt.Request) tt.Reply { return tt.Text("Hi.") })
	asking := func(model string) string { return strings.Replace(hello, tt.ModelName, model, 1) }
	for _, path := range []string{"/v1/messages", "/v1/chat/completions"} {
		r.send(path, `{"temperature":0.2,`+asking("claude-3-opus-20240229")[1:]).want(t, 200)
		if r.last().Model != "claude-opus-5-6" || r.rows()[0].Model != "claude-opus-5-6" {
			t.Errorf("it went to %s", r.last().Model)
		}
	}
	r.key = r.newKey(store.Key{Name: "small", Models: []string{"claude-haiku-*"}})
	r.send("/v1/messages", asking("fast")).want(t, 200)
	r.send("/v1/chat/completions", asking("claude-3-opus")).want(t, 403, "model_not_allowed")
	for _, extra := range []string{`"fallbacks":[{"model":"claude-opus-5-6"}]`, `"fallbacks":"default"`, `"tools":[{"type":"advisor_20260301","name":"advisor","model":"claude-opus-5-6"}]`} {
		r.send("/v1/messages", "{"+extra+","+asking("fast")[1:]).want(t, 403, "model_not_allowed")
	}
}

func TestModelsAreListedInBothForms(t *testing.T) {
	r := newRig(t, behind(t, func(w http.ResponseWriter, _ *http.Request) {
		io.WriteString(w, `{"data":[{"type":"model","id":"claude-opus-5-6"},{"type":"model","id":"claude-haiku-4-5","max_tokens":64000}]}`)
	}), func(c *gateway.Config) {
		c.Aliases = map[string]string{"fast": "claude-haiku-4-5", "gpt-*": "claude-haiku-4-5"}
	})
	r.send("/v1/models", "").want(t, 200, "opus", `"object":"list"`, `"has_more":false`, "!gpt")
	r.key = r.newKey(store.Key{Name: "small", Models: []string{"claude-haiku-*"}})
	if ids := gjson.Get(r.send("/v1/models", "").text, "data.#.id").Raw; ids != `["claude-haiku-4-5","fast"]` {
		t.Errorf("the models are %s", ids)
	}
	r.send("/v1/models/fast", "").want(t, 200, `"id":"fast"`, "64000", `"object":"model"`)
	r.send("/v1/models/claude-opus-5-6", "").want(t, 404)
}

func TestUpstreamErrorsKeepTheirMeaning(t *testing.T) {
	eachStyle(t, func(t *testing.T, s style) {
		r := newRig(t)
		r.api.Add(tt.HTTPError(429, "slow down").Header("retry-after", "7"), tt.HTTPError(400, "too long"))
		res := r.chat(s).try().want(t, 429, "slow down", "rate_limit_error")
		if res.Header.Get("Retry-After") != "7" || res.Header.Get("X-Should-Retry") != "true" || gjson.Get(res.text, "type").Exists() == s.openAI {
			t.Errorf("the headers are %v, with %s", res.Header, res.text)
		}
		r.chat(s).try().want(t, 400, "too long")
		for _, row := range r.rows() {
			if row.Cost.Exact+row.Cost.UpperBound != 0 {
				t.Errorf("a refused request cost %v", row.Cost)
			}
		}
	})
}

func TestAnUpstreamErrorNeverRevealsTheKey(t *testing.T) {
	const key = "sk-test/0123456789abcdef"
	escaped := `\u0073` + key[1:]
	inError := func(text string) string {
		return `{"type":"error","error":{"type":"api_error","message":"bad ` + text + `"}}`
	}
	for name, c := range map[string]struct {
		status     int
		kind, body string
	}{
		"message": {500, "application/json", inError(key)}, "escaped": {400, "application/json", inError(escaped)},
		"other member": {400, "application/json", `{"error":{"message":"bad"},"echo":"` + key + `"}`},
		"part of it":   {401, "application/json", inError(key[:20])}, "page": {502, "text/html", "<p>" + key},
		"under 200": {200, "application/json", inError(key)}, "redirect": {307, "text/plain", key},
		"event": {200, "text/event-stream", "event: error\ndata: " + inError(escaped) + "\n\n"},
	} {
		r := newRig(t, behind(t, func(w http.ResponseWriter, _ *http.Request) {
			for _, header := range []string{"Request-Id", "Location", "X-Echo"} {
				w.Header().Set(header, key)
			}
			w.Header().Set("Content-Type", c.kind)
			w.WriteHeader(c.status)
			io.WriteString(w, c.body)
		}), func(c *gateway.Config) { c.APIKey = key })
		answers := []response{r.send("/v1/messages/count_tokens", hello)}
		if c.status == 200 {
			answers = nil
		}
		for _, s := range styles {
			answers = append(answers, r.chat(s).try())
		}
		for _, res := range answers {
			if all := fmt.Sprint(res.Header, res.text, r.logs); strings.Contains(all, "0123456789") || res.StatusCode < 400 {
				t.Errorf("%s: status %d, %s", name, res.StatusCode, all)
			}
		}
	}
}

func TestParallelCallsAndSpeakersAreTranslated(t *testing.T) {
	r := newRig(t)
	r.api.Add(tt.Text("Both.").Call("get_order", orderA).Call("get_order", `{"id":"B"}`), done)
	c := r.chat(style{openAI: true, stream: true})
	c.messages[0] = `{"role":"user","name":"critic","content":"hi"}`
	c.next().want(t, 200, `"tool_calls":[{"index":0,"id"`, `"tool_calls":[{"index":1,"id"`)
	contains(t, string(r.last().Body), "critic: hi", `!"name":"critic"`, "cache_control")
	c.answer(ownOrder, "Error: none").next()
	if req := r.last(); len(req.Messages) != 3 || len(req.Results()) != 2 {
		t.Errorf("the request is %s", req.Body)
	}
}

func TestANameThatTheAPIRefusesReachesTheClientAsItsOwn(t *testing.T) {
	r := newRig(t)
	r.api.Respond(func(req *tt.Request) tt.Reply {
		return tt.Call("car", `{"`+gjson.GetBytes(req.Tools[0], "input_schema.required.0").Str+`":2020}`)
	})
	c := r.chat(style{openAI: true})
	c.fields["tools"] = `[{"type":"function","function":{"name":"car","parameters":{"type":"object","required":["año"],"properties":{"año":{"type":"integer"}}}}}]`
	c.next().want(t, 200, `{\"año\":2020}`)
}

func TestAnEmptyRunHeaderIsRefused(t *testing.T) {
	r := newRig(t)
	r.api.Respond(func(*tt.Request) tt.Reply { return done })
	r.send("/v1/messages", hello, gateway.RunHeader, "").want(t, 400, "invalid_run")
}

func TestAConversationOfThinkingAloneGetsTheAPIsError(t *testing.T) {
	r := newRig(t, behind(t, func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, "{\"error\":{\"message\":\"Invalid `signature` in `thinking` block\"}}", 400)
	}))
	c := r.chat(plainClaude)
	c.fields["thinking"] = `{"type":"enabled","budget_tokens":1024}`
	c.messages[0] = `{"role":"assistant","content":[{"type":"thinking","thinking":"","signature":"x"}]}`
	c.try().want(t, 400, "signature")
}
