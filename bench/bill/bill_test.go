// Package bill measures what the gateway's cache markers take off the bill of a client that sets none.
//
// The recorded conversations of an airline's agent are sent turn by turn, once straight to a simulated
// API and once through the gateway's Claude route. The figures are simulated: see package cachetest.
//
//	go test ./bill -bench Airline -benchtime 1x
package bill

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/toolgate/toolgate/gateway"
	"github.com/toolgate/toolgate/internal/testkit/cachetest"
	"github.com/toolgate/toolgate/internal/testkit/storetest"
	"github.com/toolgate/toolgate/internal/testkit/testenv"
	"github.com/toolgate/toolgate/llm"
	"github.com/toolgate/toolgate/spend"
	"github.com/toolgate/toolgate/store"
	"github.com/toolgate/toolgate/toolgatetest"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// In steady traffic, a conversation finds the tools and the system prompt in the cache. In rare
// traffic, each finds the cache empty.
func BenchmarkAirline(b *testing.B) {
	for _, model := range []string{"claude-sonnet-5-6", "claude-sonnet-4-6"} {
		for _, traffic := range []string{"steady", "rare"} {
			b.Run(model+"/"+traffic, func(b *testing.B) {
				for b.Loop() {
					direct, through := bill(b, model, false, false), bill(b, model, true, traffic == "rare")
					b.ReportMetric(direct, "direct-$")
					b.ReportMetric(through, "gateway-$")
					b.ReportMetric(direct/through, "x-cheaper")
				}
			})
		}
	}
}

// bill returns what the simulated API charges for all of the conversations, in dollars.
func bill(b *testing.B, model string, throughGateway, rare bool) float64 {
	data := func(name string) string { return string(must(os.ReadFile(testenv.Data(b, "airline/"+name)))) }
	var cache atomic.Pointer[cachetest.Cache]
	var next atomic.Pointer[llm.Content]
	api := toolgatetest.NewFunc(b, func(req *toolgatetest.Request) (reply toolgatetest.Reply) {
		content := *next.Load()
		for _, block := range content {
			if use, isCall := block.ToolUse(); isCall {
				reply = reply.CallWithID(use.ID, use.Name, string(use.Input))
			} else {
				reply = reply.Text(block.Text())
			}
		}
		return reply.Usage(cache.Load().Usage(req, len(llm.AppendArray(nil, content))))
	})
	url, newKey := api.URL, func(int) string { return api.Key }
	if throughGateway {
		url, newKey = serve(b, api)
	}
	tools := json.RawMessage(gjson.Get(data("tools.json"), `#.function.{name,description,"input_schema":parameters}`).Raw)
	request := map[string]any{"model": model, "max_tokens": 1024, "system": data("policy.md"), "tools": tools}
	var key string
	for i, line := range strings.Split(strings.TrimSpace(data("conversations.jsonl")), "\n") {
		if i == 0 || rare {
			key = newKey(i) // the gateway, too, must not take the cache to be warm
			cache.Store(new(cachetest.Cache))
		}
		messages := messagesOf(i, line)
		for turn, message := range messages {
			if message.Role == llm.Assistant {
				request["messages"] = messages[:turn]
				next.Store(&message.Content)
				post(b, url, key, must(json.Marshal(request)))
			}
		}
	}
	var total spend.USD
	for _, req := range api.Requests() {
		total += spend.Prices(nil).Cost(model, req.Billed).Exact
	}
	return float64(total) / float64(spend.Dollar)
}

func serve(b *testing.B, api *toolgatetest.Server) (url string, newKey func(int) string) {
	db := storetest.Open(b, storetest.SQLite(b))
	gate := must(gateway.New(gateway.Config{Store: db, APIKey: api.Key, BaseURL: api.URL, Logger: slog.New(slog.DiscardHandler)}))
	server := httptest.NewServer(gate)
	b.Cleanup(func() {
		server.Close()
		gate.Close()
	})
	return server.URL, func(i int) string {
		return must(db.Keys().Create(b.Context(), store.Key{Name: fmt.Sprint("airline-", i)}))
	}
}

func post(b *testing.B, url, key string, body []byte) {
	req := must(http.NewRequest(http.MethodPost, url+"/v1/messages", bytes.NewReader(body)))
	req.Header = http.Header{"X-Api-Key": {key}, "Anthropic-Version": {"2023-06-01"}, "Content-Type": {"application/json"}}
	res := must(http.DefaultClient.Do(req))
	defer res.Body.Close()
	if answer := must(io.ReadAll(res.Body)); res.StatusCode != http.StatusOK {
		b.Fatalf("%s: %s", res.Status, answer)
	}
}

// messagesOf reads a conversation in OpenAI's form, with one call to a turn. Its ids repeat, so they are made anew.
func messagesOf(conversation int, line string) (messages []llm.Message) {
	var id string
	for i, recorded := range gjson.Get(line, "messages").Array() {
		role, text := recorded.Get("role").Str, recorded.Get("content").Str
		message := llm.Message{Role: llm.User}
		if role == "assistant" {
			message.Role = llm.Assistant
		}
		if role == "tool" {
			message.Content = llm.Content{llm.ToolResult{ID: id, Text: cmp.Or(text, "(nothing)")}.Block()}
		} else if !llm.IsBlank(text) {
			message.Content = llm.Content{llm.Text(text)}
		}
		if call := recorded.Get("tool_calls.0.function"); call.Exists() {
			id = fmt.Sprintf("toolu_%d_%d", conversation, i)
			use := fmt.Sprintf(`{"type":"tool_use","id":%q,"name":%s,"input":%s}`, id, call.Get("name").Raw, call.Get("arguments").Str)
			message.Content = append(message.Content, llm.Block(use))
		}
		messages = append(messages, message)
	}
	return messages
}
