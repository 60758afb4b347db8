package completions

import (
	"cmp"
	"crypto/rand"
	"net/http"
	"time"

	"github.com/toolgate/toolgate/internal/wire/rawjson"
	"github.com/toolgate/toolgate/llm"
)

// Completion returns a reply as the body of a chat completion, in the request's style. It has the
// calls only of a reply that stopped in order to make them.
func (r *Request) Completion(reply *llm.Reply) []byte {
	var calls []llm.ToolUse
	if reply.StopReason == llm.StopToolUse {
		calls = reply.Content.ToolUses()
	}
	b := append(r.head("chat.completion"), `{"index":0,"message":{"role":"assistant","refusal":null`...)
	text, stopped := r.filterText(reply.Content.Text(), len(calls) > 0)
	if text != "" || len(calls) == 0 {
		b = rawjson.Quote(b, `,"content":`, text)
	} else {
		b = append(b, `,"content":null`...)
	}
	switch {
	case len(calls) == 0:
	case r.Legacy:
		b = appendFunction(b, `,"function_call":`, calls[0])
	default:
		b = append(b, `,"tool_calls":[`...)
		for _, use := range calls {
			b = r.appendCall(append(separate(b), '{'), use)
		}
		b = append(b, ']')
	}
	b = append(rawjson.Quote(b, `},"logprobs":null,"finish_reason":`, r.finishReason(reply.StopReason, len(calls), stopped)), "}]"...)
	return append(r.appendUsage(b, reply.Usage), '}')
}

// ShownText returns the text that the client is given for a reply's content. It differs from the
// model's own where a code fence is taken off JSON, or a stop sequence of white space cuts it.
func (r *Request) ShownText(content llm.Content) string {
	text, _ := r.filterText(content.Text(), len(content.ToolUses()) > 0)
	return text
}

// A TextFilter gives the text of [Request.ShownText] for an answer that arrives in pieces.
type TextFilter struct{ filter *textFilter }

// TextFilter returns one for an answer to the request.
func (r *Request) TextFilter() TextFilter { return TextFilter{newTextFilter(r.textRules)} }

// Write returns the text that can be passed on now.
func (f TextFilter) Write(piece string) string { return f.filter.write(piece) }

// Flush returns the text that was held back.
func (f TextFilter) Flush(beforeCalls bool) string { return f.filter.flush(beforeCalls) }

// CustomInput returns the text of a call, and whether its tool is a custom one, which takes that for JSON.
func (r *Request) CustomInput(use llm.ToolUse) (text string, isCustom bool) {
	if !r.customTools[use.Name] {
		return "", false
	}
	return customText(use), true
}

func (r *Request) filterText(text string, beforeCalls bool) (shown string, stopped bool) {
	filter := newTextFilter(r.textRules)
	shown = filter.write(text)
	shown += filter.flush(beforeCalls)
	return shown, filter.stopped
}

// head returns the start of a completion or a chunk, up to its first choice.
func (r *Request) head(object string) []byte {
	b := rawjson.Quote(rawjson.Quote(nil, `{"id":`, "chatcmpl-"+rand.Text()), `,"object":`, object)
	b = rawjson.Quote(rawjson.Int(b, `,"created":`, time.Now().Unix()), `,"model":`, r.Model)
	return append(b, `,"choices":[`...)
}

func (r *Request) finishReason(stop llm.StopReason, calls int, metBlankStop bool) string {
	switch {
	case metBlankStop && calls == 0 && stop != llm.StopRefusal:
		return "stop"
	case stop == llm.StopMaxTokens, stop == llm.StopServerTimeout, stop == llm.StopContextFull:
		return "length"
	case stop == llm.StopRefusal:
		return "content_filter"
	case stop != llm.StopToolUse || calls == 0:
		return "stop"
	case r.Legacy:
		return "function_call"
	}
	return "tool_calls"
}

// appendCall continues an object that has been opened, and closes it.
func (r *Request) appendCall(b []byte, use llm.ToolUse) []byte {
	if !r.customTools[use.Name] {
		return append(appendFunctionCall(b, use), '}')
	}
	b = append(rawjson.Quote(b, `"id":`, use.ID), `,"type":"custom","custom":`...)
	b = append(b, encode(object{"name": use.Name, "input": customText(use)})...)
	return append(b, '}')
}

// appendFunctionCall continues an object that has been opened, and leaves it open.
func appendFunctionCall(b []byte, use llm.ToolUse) []byte {
	return appendFunction(rawjson.Quote(b, `"id":`, use.ID), `,"type":"function","function":`, use)
}

func appendFunction(b []byte, prefix string, use llm.ToolUse) []byte {
	if len(use.Input) == 0 {
		use.Input = []byte("{}")
	}
	return append(rawjson.Quote(rawjson.Quote(append(b, prefix...), `{"name":`, use.Name), `,"arguments":`, use.Input), '}')
}

func (r *Request) appendUsage(b []byte, u *llm.Usage) []byte {
	if u == nil {
		return b
	}
	b = rawjson.Int(rawjson.Int(b, `,"usage":{"prompt_tokens":`, u.Prompt()), `,"completion_tokens":`, u.Output)
	b = rawjson.Int(rawjson.Int(b, `,"total_tokens":`, u.Prompt()+u.Output), `,"prompt_tokens_details":{"cached_tokens":`, u.CacheRead)
	b = append(b, '}')
	if r.Totals != nil {
		b = append(append(b, `,"toolgate":`...), r.Totals...)
	}
	return append(b, '}')
}

// Chunks writes a reply as the events of a streamed completion. Its methods append to dst.
type Chunks struct {
	request *Request
	head    []byte
	filter  *textFilter
	begun   bool
	calls   int
}

// Chunks starts a streamed answer to the request.
func (r *Request) Chunks() *Chunks {
	return &Chunks{request: r, filter: newTextFilter(r.textRules)}
}

const endDelta = `},"finish_reason":null}]}` + "\n\n"

// openDelta starts an event, after the one that names the role if this is the first.
func (c *Chunks) openDelta(dst []byte) []byte {
	if !c.begun {
		c.begun = true
		c.head = append([]byte("data: "), c.request.head("chat.completion.chunk")...) // only now is the model certain
		dst = append(c.openDelta(dst), `"role":"assistant","content":""`+endDelta...)
	}
	return append(append(dst, c.head...), `{"index":0,"delta":{`...)
}

// Append adds the event for a piece of text or a whole tool_use block. Other chunks have none.
// A caller that checks calls first holds their blocks back, and appends them when they have passed.
func (c *Chunks) Append(dst []byte, chunk llm.Chunk) []byte {
	if chunk.Text != "" {
		return c.appendText(dst, c.filter.write(chunk.Text))
	}
	use, ok := chunk.Block.ToolUse()
	if !ok || c.request.Legacy && c.calls > 0 {
		return dst
	}
	dst = c.appendText(dst, c.filter.flush(true))
	if c.request.Legacy {
		dst = appendFunction(c.openDelta(dst), `"function_call":`, use)
	} else {
		dst = rawjson.Int(c.openDelta(dst), `"tool_calls":[{"index":`, int64(c.calls))
		dst = append(c.request.appendCall(append(dst, ','), use), ']')
	}
	c.calls++
	return append(dst, endDelta...)
}

func (c *Chunks) appendText(dst []byte, text string) []byte {
	if text == "" {
		return dst
	}
	return append(rawjson.Quote(c.openDelta(dst), `"content":`, text), endDelta...)
}

// Finish adds the closing events: the reason, the usage if the client asked for it, and [DONE].
func (c *Chunks) Finish(dst []byte, stop llm.StopReason, usage *llm.Usage) []byte {
	dst = c.appendText(dst, c.filter.flush(false))
	reason := c.request.finishReason(stop, c.calls, c.filter.stopped)
	dst = append(rawjson.Quote(c.openDelta(dst), `},"finish_reason":`, reason), "}]}\n\n"...)
	if c.request.includeUsage && usage != nil {
		dst = append(c.request.appendUsage(append(append(dst, c.head...), ']'), usage), "}\n\n"...)
	}
	return append(dst, "data: [DONE]\n\n"...)
}

// EncodeError returns an error's status and body in OpenAI's form. In a stream that has begun,
// the body is the data of the last event.
func EncodeError(e *llm.Error) (status int, body []byte) {
	status, kind := e.Status, "invalid_request_error"
	switch {
	case status == 529, status == 0 && e.Type == "overloaded_error":
		status = http.StatusServiceUnavailable
	case status < 400:
		status = http.StatusBadGateway
	}
	if status >= 500 {
		kind = "server_error"
	}
	message := e.Message
	if e.Advice != "" {
		message += "; " + e.Advice
	}
	described := errorDetails{Message: message, Type: cmp.Or(e.Type, kind)}
	if e.Code != "" {
		described.Code = &e.Code
	}
	return status, encode(object{"error": described})
}

type errorDetails struct {
	Message string  `json:"message"`
	Type    string  `json:"type"`
	Param   *string `json:"param"`
	Code    *string `json:"code"`
}
