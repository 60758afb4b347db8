package toolgatetest

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/toolgate/toolgate/llm"
)

// A Reply is one scripted answer. Start with a function such as [Text] or [Call] and chain the
// methods, each of which returns a changed copy:
//
//	toolgatetest.Thinking("Two cities.").Call("weather", `{"city":"Oslo"}`).Call("weather", `{"city":"Rome"}`)
//
// The zero Reply has no content and stops with end_turn. A Reply may be given many times; it gets
// new ids and signatures each time.
type Reply struct {
	parts    []part
	stop     llm.StopReason
	usage    *llm.Usage
	fields   object
	headers  [][2]string
	failure  *failure
	recorded *Exchange
	delivery delivery
	err      error // a mistake in the script, reported when the reply is due
}

// A part is one block of a reply.
type part struct {
	block    json.RawMessage
	input    *string // a call's input as it streams, which need not be JSON
	unsigned bool    // thinking that the server is to sign
	unclosed bool
}

// Text returns a reply that opens with text.
func Text(text string) Reply { return Reply{}.Text(text) }

// Call returns a reply that opens with a tool call: see [Reply.Call].
func Call(name, input string) Reply { return Reply{}.Call(name, input) }

// Thinking returns a reply that opens with thinking: see [Reply.Thinking].
func Thinking(text string) Reply { return Reply{}.Thinking(text) }

// Block returns a reply that opens with any block: see [Reply.Block].
func Block(blockJSON string) Reply { return Reply{}.Block(blockJSON) }

// Text adds a text block.
func (r Reply) Text(text string) Reply {
	return r.add(part{block: encode(object{"type": "text", "text": text})})
}

// Call adds a tool call with a unique id. The input streams exactly as written, so it may be empty,
// malformed or cut off. A reply that is not streamed has {} in place of such an input.
func (r Reply) Call(name, input string) Reply { return r.CallWithID("", name, input) }

// CallWithID is like [Reply.Call], with an id of the script's choosing.
func (r Reply) CallWithID(id, name, input string) Reply {
	return r.add(part{block: encode(object{"type": "tool_use", "id": id, "name": name}), input: &input})
}

// Thinking adds a thinking block, whose text may be empty. The server signs it, and refuses a later
// request that alters it or, on the models that bind history, alters what came before it.
func (r Reply) Thinking(text string) Reply {
	return r.add(part{block: encode(object{"type": "thinking", "thinking": text}), unsigned: true})
}

// RedactedThinking adds a redacted_thinking block, which binds history as thinking does.
func (r Reply) RedactedThinking() Reply {
	return r.add(part{block: encode(object{"type": "redacted_thinking"}), unsigned: true})
}

// Block adds any block, given as JSON. A thinking signature stated here binds nothing: later
// requests may carry it anywhere.
func (r Reply) Block(blockJSON string) Reply {
	if _, ok := decodeObject([]byte(blockJSON)); !ok {
		r.err = fmt.Errorf("the script's block is not a JSON object: %s", blockJSON)
		return r
	}
	return r.add(part{block: json.RawMessage(blockJSON)})
}

// Unclosed leaves out the content_block_stop event of the block added last, as the API may when a
// strict call fails.
func (r Reply) Unclosed() Reply {
	if len(r.parts) > 0 {
		r.parts = slices.Clone(r.parts)
		r.parts[len(r.parts)-1].unclosed = true
	}
	return r
}

// Stop sets the stop reason. The default is tool_use if the reply has a call, and otherwise end_turn.
func (r Reply) Stop(reason llm.StopReason) Reply {
	r.stop = reason
	return r
}

// Usage sets the usage, which is otherwise estimated from the sizes of the request and the reply.
// Either way, output tokens are capped at the request's max_tokens.
func (r Reply) Usage(usage llm.Usage) Reply {
	r.usage = &usage
	return r
}

// Tokens is short for a [Reply.Usage] with only input and output tokens.
func (r Reply) Tokens(input, output int64) Reply {
	return r.Usage(llm.Usage{Tokens: llm.Tokens{Input: input, Output: output}})
}

// Field sets a member of the message, such as "stop_details", "container" or "model".
func (r Reply) Field(name, valueJSON string) Reply {
	if !json.Valid([]byte(valueJSON)) {
		r.err = fmt.Errorf("the script's field %s is not JSON: %s", name, valueJSON)
	}
	r.fields = changed(r.fields, object{name: json.RawMessage(valueJSON)})
	return r
}

// Header sets a header of the response, such as "retry-after".
func (r Reply) Header(name, value string) Reply {
	r.headers = append(slices.Clip(r.headers), [2]string{name, value})
	return r
}

func (r Reply) add(p part) Reply {
	r.parts = append(slices.Clip(r.parts), p)
	return r
}

// HTTPError returns a reply that is an error in the API's form, with the type that goes with the
// status: 429 is a rate_limit_error, 529 an overloaded_error.
func HTTPError(status int, message string) Reply {
	return Reply{failure: &failure{status: status, message: message}}
}

// ErrorCode sets details.error_code in an [HTTPError].
func (r Reply) ErrorCode(code string) Reply {
	if r.failure == nil {
		r.err = fmt.Errorf("the script sets the error code %s on a reply that is not an HTTPError", code)
		return r
	}
	r.failure = &failure{r.failure.status, code, r.failure.message}
	return r
}

// A failure is an error of the API's.
type failure struct {
	status        int
	code, message string
}

func (f *failure) body(requestID string) []byte {
	details := object{"type": errorType(f.status), "message": f.message}
	if f.code != "" {
		details["details"] = object{"error_code": f.code}
	}
	return encode(object{"type": "error", "error": details, "request_id": requestID})
}

var errorTypes = map[int]string{
	401: "authentication_error", 402: "billing_error", 403: "permission_error", 404: "not_found_error", 409: "conflict_error",
	413: "request_too_large", 429: "rate_limit_error", 504: "timeout_error", 529: "overloaded_error",
}

func errorType(status int) string {
	if status >= 500 {
		return cmp.Or(errorTypes[status], "api_error")
	}
	return cmp.Or(errorTypes[status], "invalid_request_error")
}
