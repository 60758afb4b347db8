package gateway

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgate/toolgate/gateway/internal/recall"
	"github.com/toolgate/toolgate/internal/wire"
	"github.com/toolgate/toolgate/internal/wire/rawjson"
	"github.com/toolgate/toolgate/llm"
)

// claudeFormat passes on the very bytes that it was given, in both directions, unless something
// has to change. What it does not know therefore survives.
type claudeFormat struct {
	*exchange
	body rawjson.Value
	events
}

func (x *exchange) serveMessages(ctx context.Context) *failure {
	f, failed := x.readMessages()
	if failed != nil {
		return failed
	}
	if x.request.MaxTokens == 0 && f.body.Get("max_tokens") == nil { // it would leave the cost without a bound
		return invalid(errors.New("max_tokens: Field required"))
	}
	return x.converse(ctx)
}

// serveCount counts the request as it would be sent, hidden turns and all.
func (x *exchange) serveCount(ctx context.Context) *failure {
	f, failed := x.readMessages()
	if failed == nil {
		failed = x.prepare(ctx)
	}
	if failed != nil {
		return failed
	}
	body, failed := f.encode(x.request)
	if failed != nil {
		return failed
	}
	answer, e := x.upstream.fetch(ctx, x.client.request, countPath, "", body)
	if e != nil {
		return passedOn(e, answer)
	}
	x.client.send(http.StatusOK, answer)
	return nil
}

func (x *exchange) readMessages() (*claudeFormat, *failure) {
	body, failed := x.readBody()
	if failed != nil {
		return nil, failed
	}
	parsed, err := wire.ParseRequestIn(body[len(body):], body) // the end of its buffer is spare
	switch {
	case err != nil:
		return nil, invalid(err)
	case parsed.Model == "":
		return nil, invalid(errors.New("model: Field required"))
	case !rawjson.Value(parsed.Fields["thread"]).IsNull(): // this code makes the official SDK send the whole history
		return nil, refusal(http.StatusBadRequest, "thread_unsupported_request",
			"a request on a server-side thread cannot be checked or metered: send the whole history")
	case len(parsed.Messages) == 0:
		return nil, invalid(errors.New("messages: at least one message is required"))
	}
	if err := checkNames(&parsed.Request); err != nil {
		return nil, invalid(err)
	}
	f := &claudeFormat{exchange: x, body: bytes.TrimSpace(body)}
	x.askedModel, x.model = parsed.Model, x.resolve(parsed.Model)
	x.format, x.stream, x.request = f, parsed.Stream, &parsed.Request
	x.declared = declaredIn(x.request)
	delete(x.request.Fields, "thread")
	return f, x.checkModels()
}

// checkNames refuses a repeated name wherever the API, by reading the other value, could cost more
// than was held: in a setting, in a change of tools, or in what is priced as an image.
func checkNames(request *llm.Request) error {
	repeats := func(value []byte) bool { return !jsontext.Value(value).IsValid(jsontext.AllowInvalidUTF8(true)) }
	for name, value := range request.Fields {
		if repeats(value) {
			return fmt.Errorf("%.100s: a name appears twice in one object", name)
		}
	}
	for i, message := range request.Messages {
		for _, block := range message.Content {
			if (message.Role == llm.System || mayHoldImage(block)) && repeats(block) {
				return fmt.Errorf("messages: message %d: a name appears twice in one object", i)
			}
		}
	}
	return nil
}

// mayHoldImage also looks for the escapes that could spell the word. An image's source is an
// object, so the many blocks that hold none are spared the search. The block's type is no guide,
// since that may be the name which is repeated.
func mayHoldImage(block llm.Block) bool {
	return rawjson.NestsAnObject(block) && (bytes.Contains(block, []byte(`mage"`)) || rawjson.EscapesALetter(block))
}

// declaredIn adds to a request's tools those that its system messages bring, and leaves out those that they remove.
func declaredIn(request *llm.Request) []llm.Tool {
	tools, removed := slices.Clip(request.Tools), map[string]bool{}
	for _, message := range request.Messages {
		if message.Role != llm.System {
			continue
		}
		for _, block := range message.Content {
			tool := rawjson.Value(block).Get("tool")
			switch definition := tool.Get("definition"); {
			case block.Type() == "tool_addition" && definition.IsObject():
				tools = append(tools, llm.Tool(definition))
				delete(removed, llm.Tool(definition).Name())
			case tool.Get("type").Text() == "tool_reference":
				removed[tool.Get("name").Text()] = block.Type() == "tool_removal"
			}
		}
	}
	if len(removed) == 0 {
		return tools
	}
	return slices.DeleteFunc(slices.Clone(tools), func(tool llm.Tool) bool { return removed[tool.Name()] })
}

func (f *claudeFormat) encode(request *llm.Request) (payload, *failure) {
	body, changes := f.body, slices.Clip(f.changed)
	change := func(name string, value []byte) { changes = append(changes, rawjson.Member{Name: name, Value: value}) }
	if f.model != f.askedModel {
		change("model", rawjson.Quote(nil, "", f.model))
		body = f.withoutSampling()
	}
	if request.MaxTokens != f.request.MaxTokens {
		change("max_tokens", rawjson.Int(nil, "", int64(request.MaxTokens)))
	}
	if f.messages.Origins != nil {
		change("messages", f.encodeMessages())
	}
	if len(changes) > 0 {
		body = body.With(changes...)
	}
	if len(body) > wire.MaxRequestBytes {
		return nil, tooLarge()
	}
	return wholeBody(body), nil
}

// withoutSampling drops what a program set for the model that it named, since newer ones refuse it.
func (f *claudeFormat) withoutSampling() rawjson.Value {
	sampling := []string{"temperature", "top_p", "top_k"}
	if !slices.ContainsFunc(sampling, func(name string) bool { return f.request.Fields[name] != nil }) {
		return f.body
	}
	var kept []rawjson.Member
	for name, value := range f.body.Members() {
		if !slices.Contains(sampling, string(name)) {
			kept = append(kept, rawjson.Member{Name: string(name), Value: value})
		}
	}
	return rawjson.Value("{}").With(kept...)
}

func (f *claudeFormat) encodeMessages() []byte {
	array := f.body.Get("messages")
	sent := slices.Collect(array.Elements())
	all := make([]rawjson.Value, len(f.messages.List))
	for i, message := range f.messages.List {
		switch origin := f.messages.Origins[i]; {
		case origin.Index < 0:
			all[i] = recall.AppendMessage(nil, message)
		case origin.Edited:
			all[i] = sent[origin.Index].With(rawjson.Member{Name: "content", Value: llm.AppendArray(nil, message.Content)})
		default:
			all[i] = sent[origin.Index]
		}
	}
	return llm.AppendArray(make([]byte, 0, len(array)+4096), all)
}

func (f *claudeFormat) chunk(llm.Chunk) {}

func (f *claudeFormat) shown(final llm.Content) llm.Content {
	return append(slices.Clip(f.earlier), final...)
}

// deliver gives a plain answer the last attempt's content alone, and the usage of them all.
func (f *claudeFormat) deliver(reply *llm.Reply, body []byte, edited bool) {
	if f.stream {
		f.deliverStream(reply, edited)
		return
	}
	if edited || f.reasks > 0 {
		content := rawjson.Member{Name: "content", Value: llm.AppendArray(nil, reply.Content)}
		body = f.withUsage(rawjson.Value(bytes.TrimSpace(body)).With(content))
	}
	f.client.send(http.StatusOK, body)
}

func (f *claudeFormat) withUsage(object rawjson.Value) rawjson.Value {
	if f.reasks == 0 {
		return object
	}
	usage, _ := json.Marshal(f.usage) // it has only numbers and strings
	return object.With(rawjson.Member{Name: "usage", Value: usage})
}
