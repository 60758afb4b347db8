package gateway

import (
	"bytes"
	"context"
	"net/http"
	"slices"

	"github.com/toolgate/toolgate/internal/completions"
	"github.com/toolgate/toolgate/internal/sse"
	"github.com/toolgate/toolgate/internal/wire"
	"github.com/toolgate/toolgate/llm"
)

// openAIFormat answers a request for a chat completion.
type openAIFormat struct {
	*exchange
	asked *completions.Request

	chunks  *completions.Chunks
	buffer  []byte
	earlier llm.Content // the text that was streamed from refused attempts
	apart   bool        // the next text follows theirs
	err     error
}

func (x *exchange) serveCompletions(ctx context.Context) *failure {
	body, failed := x.readBody()
	if failed != nil {
		return failed
	}
	asked, err := completions.ParseRequest(body, x.newBuffer(min(len(body), trustedBytes)))
	if err != nil {
		return invalid(err)
	}
	f := &openAIFormat{exchange: x, asked: asked}
	x.askedModel, x.model = asked.Model, x.resolve(asked.Model)
	asked.Model = x.model // the answer names it
	x.format, x.stream, x.request, x.declared, x.legacy = f, asked.Stream, &asked.Request, asked.Declared, asked.Legacy
	if failed := x.checkModels(); failed != nil {
		return failed
	}
	x.withholdStrays()
	if len(asked.Tools) > 0 { // these clients expect caching without asking for it
		x.set("cache_control", []byte(`{"type":"ephemeral"}`))
	}
	if x.stream {
		f.chunks = asked.Chunks()
	}
	return x.converse(ctx)
}

// strayStart begins the text that the translation makes of a result which answers no open call.
var strayStart = bytes.TrimSuffix(llm.Text("Result of an earlier tool call: "), []byte(`"}`))

// withholdStrays keeps such a result from the model where contracts apply, since without its call
// it cannot be checked. A client that trims its messages would otherwise undo a replacement.
func (x *exchange) withholdStrays() {
	covered := func(tool llm.Tool) bool { return x.policy.binder.Covers(tool.Name()) }
	if x.policy.Observe || x.policy.binder.IsEmpty() || !slices.ContainsFunc(x.declared, covered) {
		return
	}
	for _, message := range x.request.Messages {
		for i, block := range message.Content {
			if message.Role == llm.User && bytes.HasPrefix(block, strayStart) {
				message.Content[i] = llm.Text("The result of an earlier tool call is withheld, because it cannot be checked without its call.")
			}
		}
	}
}

func (f *openAIFormat) encode(request *llm.Request) (payload, *failure) {
	body, err := wire.NewBody(f.model, f.stream, request)
	if err != nil { // every part of it has been parsed, so only its size can be at fault
		return nil, tooLarge()
	}
	return body, nil
}

// relay starts the pings at once, since the client is shown neither thinking nor calls in progress.
func (f *openAIFormat) relay(sse.Event) error {
	f.client.keepAlive()
	return f.err
}

func (f *openAIFormat) chunk(chunk llm.Chunk) {
	if chunk.Text == "" {
		return
	}
	if f.apart {
		chunk.Text, f.apart = "\n\n"+chunk.Text, false
	}
	f.buffer = f.chunks.Append(f.buffer[:0], chunk)
	f.err = f.client.stream(f.buffer)
}

func (f *openAIFormat) discard(reply *llm.Reply) {
	if text := reply.Content.Text(); f.stream && text != "" {
		f.earlier, f.apart = append(f.earlier, llm.Text(text)), true
	}
}

func (f *openAIFormat) shown(final llm.Content) llm.Content {
	return append(slices.Clip(f.earlier), final...)
}

func (f *openAIFormat) deliver(reply *llm.Reply, _ []byte, _ bool) {
	if reply.Usage != nil {
		reply.Usage = &f.usage
	}
	if !f.stream {
		f.client.send(http.StatusOK, f.asked.Completion(reply))
		return
	}
	out := f.buffer[:0]
	for _, block := range reply.Content {
		out = f.chunks.Append(out, llm.Chunk{Block: block})
	}
	f.client.stream(f.chunks.Finish(out, reply.StopReason, reply.Usage))
}
