// Command floor is about the least work that a streaming tool loop can do on the official SDK's
// transport: it encodes each message once, validates each call and starts it as soon as it has
// streamed. It has no guards, journal or cost accounting, and knows only text and tool_use blocks.
package main

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync"

	"github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/anthropics/anthropic-sdk-go/v2/option"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/toolgate/toolgate/bench/internal/harness"
)

func main() { harness.Main(setup) }

type loop struct {
	bench  *harness.Bench
	client anthropic.Client
	schema *jsonschema.Schema
	head   string // of every request, up to the first message
}

func setup(b *harness.Bench) harness.Conversation {
	compiler := jsonschema.NewCompiler()
	compiler.AddResource("mem:tool", harness.Must(jsonschema.UnmarshalJSON(strings.NewReader(harness.Schema))))
	var tools []string
	for _, name := range b.ToolNames() {
		tools = append(tools, fmt.Sprintf(`{"name":%q,"description":%q,"input_schema":%s}`, name, harness.Description, harness.Schema))
	}
	l := &loop{
		bench:  b,
		client: anthropic.NewClient(option.WithBaseURL(b.URL), option.WithAPIKey(harness.Key), option.WithHTTPClient(b.Client)),
		schema: compiler.MustCompile("mem:tool"),
		head: fmt.Sprintf(`{"model":%q,"max_tokens":%d,"stream":true,"system":%q,"tools":[%s],"messages":[`,
			harness.Model, harness.MaxTokens, harness.System, strings.Join(tools, ",")),
	}
	return l.converse
}

func (l *loop) converse(ctx context.Context) error {
	body := append(appendString([]byte(l.head), `{"role":"user","content":`, harness.Prompt), "}]}"...)
	for {
		blocks, stop, err := l.turn(ctx, body)
		if err != nil {
			return err
		}
		body = appendReply(body[:len(body)-len("]}")], blocks)
		if stop != "tool_use" {
			return nil
		}
		body = append(appendResults(body, blocks), "]}"...)
	}
}

func (l *loop) turn(ctx context.Context, body []byte) (blocks []*block, stop string, err error) {
	var res *http.Response
	if err := l.client.Post(ctx, "v1/messages", nil, &res, option.WithRequestBody("application/json", body)); err != nil {
		return nil, "", err
	}
	defer res.Body.Close()
	var calls sync.WaitGroup
	defer calls.Wait()
	return readStream(res.Body, l.bench.Text, func(call *block) {
		calls.Go(func() { call.result = harness.Must(l.execute(ctx, call.data)) })
	})
}

func (l *loop) execute(ctx context.Context, input []byte) (string, error) {
	value, err := jsonschema.UnmarshalJSON(bytes.NewReader(input))
	if err != nil {
		return "", err
	}
	if err := l.schema.Validate(value); err != nil {
		return "", err
	}
	var in harness.Input
	if err := json.Unmarshal(input, &in); err != nil { // it minds case and refuses duplicate keys
		return "", err
	}
	return l.bench.Handle(ctx, in)
}

func appendReply(body []byte, blocks []*block) []byte {
	body = append(body, `,{"role":"assistant","content":[`...)
	for _, b := range blocks {
		if b.id == "" {
			body = appendString(body, `{"type":"text","text":`, b.data)
		} else {
			body = appendString(appendString(body, `{"type":"tool_use","id":`, b.id), `,"name":`, b.name)
			body = append(append(body, `,"input":`...), b.data...)
		}
		body = append(body, "},"...)
	}
	return append(body[:len(body)-1], "]}"...)
}

func appendResults(body []byte, blocks []*block) []byte {
	body = append(body, `,{"role":"user","content":[`...)
	for _, b := range blocks {
		if b.id != "" {
			body = appendString(appendString(body, `{"type":"tool_result","tool_use_id":`, b.id), `,"content":`, b.result)
			body = append(body, "},"...)
		}
	}
	return append(body[:len(body)-1], "]}"...)
}

func appendString[T string | []byte](dst []byte, before string, s T) []byte {
	return harness.Must(jsontext.AppendQuote(append(dst, before...), s))
}
