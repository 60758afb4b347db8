package gateway

import (
	"bytes"
	"net/http"
	"slices"

	"github.com/toolgate/toolgate/internal/completions"
	"github.com/toolgate/toolgate/internal/sse"
	"github.com/toolgate/toolgate/internal/upstream"
	"github.com/toolgate/toolgate/internal/wire"
	"github.com/toolgate/toolgate/internal/wire/rawjson"
	"github.com/toolgate/toolgate/llm"
)

// openAIFormat is OpenAI's Chat Completions API.
type openAIFormat struct{}

var openAIFraming = framing{requestIDHeader: "X-Request-Id", ping: ": ping\n\n"}

func (openAIFormat) framing() *framing { return &openAIFraming }

func (openAIFormat) errorEvent(body []byte) []byte { return sse.Append(nil, "", body) }

func (openAIFormat) encodeError(f *failure) (status int, body []byte) {
	status, body = completions.EncodeError(&f.Error)
	for name, value := range f.members {
		described := rawjson.Value(body).Get("error").With(rawjson.Member{Name: name, Value: encodeJSON(value)})
		body = rawjson.Value(body).With(rawjson.Member{Name: "error", Value: described})
	}
	return status, body
}

func (openAIFormat) read(x *exchange, body []byte) (*request, responder, *failure) {
	asked, err := completions.ParseRequest(body)
	if err != nil {
		return nil, nil, invalid(err)
	}
	r := x.translatedRequest(asked)
	responder := &openAIResponder{x: x, asked: asked, whole: asked.Completion}
	if r.stream {
		responder.chunks = asked.Chunks()
	}
	return r, responder, nil
}

// translatedRequest fits a request in either of OpenAI's formats to the model that will answer it.
func (x *exchange) translatedRequest(asked *completions.Request) *request {
	r := &request{Request: &asked.Request, askedModel: asked.Model, model: x.settings.resolve(asked.Model), stream: asked.Stream,
		declared: asked.Declared, translated: true, withoutIDs: asked.Legacy, wantsJSON: asked.WantsJSON()}
	asked.UseModel(r.model)
	r.answeredBy = &asked.Model
	x.settings.withholdStrays(r)
	r.outlines = asked.Outlines()
	return r
}

// strayStart begins the text that the translation makes of a result which answers no open call.
var strayStart = bytes.TrimSuffix(llm.Text(completions.StrayResult), []byte(`"}`))

// withholdStrays keeps such a result from the model where rules apply, since without its call it
// cannot be checked. A client that trims its messages would otherwise undo a replacement.
func (s *settings) withholdStrays(r *request) {
	covered := func(tool llm.Tool) bool { return s.policy.ChecksResults(tool.Name()) }
	if s.Policy.Observe || s.policy.IsEmpty() || !slices.ContainsFunc(r.declared, covered) {
		return
	}
	for _, message := range r.Messages {
		for i, block := range message.Content {
			if message.Role == llm.User && bytes.HasPrefix(block, strayStart) {
				message.Content[i] = llm.Text("The result of an earlier tool call is withheld, because it cannot be checked without its call.")
			}
		}
	}
}

// A chunkWriter appends the events of a streamed answer.
type chunkWriter interface {
	Append(dst []byte, chunk llm.Chunk) []byte
	Finish(dst []byte, stop llm.StopReason, usage *llm.Usage) []byte
}

// An openAIResponder answers a request for a chat completion or for a response.
type openAIResponder struct {
	x     *exchange
	asked *completions.Request
	whole func(*llm.Reply) []byte // makes the body of an answer that is not streamed

	chunks  chunkWriter
	buffer  []byte
	earlier llm.Content // the text that was streamed from attempts which were not delivered
	apart   bool        // the next text follows theirs
	err     error
}

func (o *openAIResponder) encode(outgoing *transcript, maxTokens int) (upstream.Payload, *failure) {
	request := *o.x.request.Request
	request.Messages, request.MaxTokens = outgoing.messages, maxTokens
	body, err := wire.NewBody(o.x.request.model, o.x.request.stream, &request)
	if err != nil { // every part of it has been parsed, so only its size can be at fault
		return nil, tooLarge()
	}
	return body, nil
}

// relay starts the pings at once, since the client is shown no calls in progress, and seldom thinking.
func (o *openAIResponder) relay(sse.Event) error {
	o.x.conn.startPings()
	return o.err
}

func (o *openAIResponder) chunk(chunk llm.Chunk) {
	switch {
	case chunk.Thinking != "", chunk.Block != nil && chunk.Block.IsThinking():
		o.write(chunk)
	case !o.x.holdsText():
		o.streamText(chunk.Text)
	}
}

func (o *openAIResponder) write(chunk llm.Chunk) {
	o.buffer = o.chunks.Append(o.buffer[:0], chunk)
	o.err = o.x.conn.stream(o.buffer)
}

func (o *openAIResponder) streamText(text string) {
	if text == "" {
		return
	}
	if o.apart {
		text, o.apart = "\n\n"+text, false
	}
	o.write(llm.Chunk{Text: text})
}

func (o *openAIResponder) discard(reply *llm.Reply) {
	if text := reply.Content.Text(); o.x.request.stream && !o.x.holdsText() && text != "" {
		o.earlier, o.apart = append(o.earlier, llm.Text(text)), true
	}
}

func (o *openAIResponder) shown(final llm.Content) llm.Content {
	all := append(slices.Clip(o.earlier), final...)
	if len(all) == 0 {
		return nil
	}
	calls := slices.DeleteFunc(slices.Clone(final), func(b llm.Block) bool { return !isCall(b) })
	return append(llm.Content{llm.Text(o.asked.ShownText(all))}, calls...)
}

func (o *openAIResponder) deliver(t *turn) {
	reply, _ := o.x.answer(t)
	o.asked.Totals = o.x.totalsMember(t)
	if !o.x.request.stream {
		o.x.conn.send(http.StatusOK, o.whole(reply))
		return
	}
	if !t.live || o.x.holdsText() {
		o.streamText(reply.Content.Text())
	}
	out := o.buffer[:0]
	for _, block := range reply.Content {
		out = o.chunks.Append(out, llm.Chunk{Block: block})
	}
	o.x.conn.stream(o.chunks.Finish(out, reply.StopReason, reply.Usage))
}
