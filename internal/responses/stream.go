package responses

import (
	"slices"
	"strings"

	"github.com/toolgate/toolgate/internal/completions"
	"github.com/toolgate/toolgate/internal/sse"
	"github.com/toolgate/toolgate/internal/wire/rawjson"
	"github.com/toolgate/toolgate/llm"
)

// A Stream writes a reply as the events of a streamed response. Its methods append to dst.
// Items follow one another, so thinking that comes once the message has begun is not shown.
type Stream struct {
	request *Request
	filter  completions.TextFilter
	events  int64  // how many have been written
	scratch []byte // room for one value at a time

	response []byte // as far as the items that are done; nil until the stream has begun
	items    int64  // how many those are, which is the index of the open one
	open     string // the type of the open item, if any
	address  []byte // the members by which an event names the open item, or its part

	thought reasoning
	text    strings.Builder
	calls   int
}

// NewStream starts a streamed answer to the request.
func (r *Request) NewStream() *Stream {
	return &Stream{request: r, filter: r.TextFilter(), scratch: make([]byte, 0, 768), address: make([]byte, 0, 128)}
}

// Text returns the message as far as it has been written.
func (s *Stream) Text() string { return s.text.String() }

// Append adds the events for a piece of text or of thinking, or for a whole block that is thinking or a call.
func (s *Stream) Append(dst []byte, chunk llm.Chunk) []byte {
	mayThink := s.items == 0 && s.open != messageItem
	switch {
	case chunk.Text != "":
		return s.appendText(dst, s.filter.Write(chunk.Text))
	case chunk.Thinking != "" && mayThink && s.request.members.wantsSummary():
		return s.appendThinking(dst, chunk.Thinking)
	case chunk.Block.IsThinking() && mayThink: // it is written with the next item, if it has no text
		s.thought.addBlock(s.request, chunk.Block)
	}
	if use, ok := chunk.Block.ToolUse(); ok {
		dst = s.appendText(dst, s.filter.Flush(true))
		dst = s.appendCall(s.closeItem(dst), use)
	}
	return dst
}

// Finish adds the closing events.
func (s *Stream) Finish(dst []byte, stop llm.StopReason, usage *llm.Usage) []byte {
	dst = s.appendText(dst, s.filter.Flush(false))
	if s.calls == 0 && s.open != messageItem { // see [Request.appendItems]
		dst = s.openMessage(dst)
	}
	dst = s.closeItem(dst)
	status, _ := statusOf(stop)
	return s.appendEvent(dst, "response."+status, nil, `,"response":`, s.request.appendTail(s.response, stop, usage))
}

// Fail returns the last event of a stream that fails, for a body from [completions.EncodeError].
// Some clients look for the details beside the event's type, and others under "error".
func (s *Stream) Fail(body []byte) []byte {
	details := rawjson.Value(body).Get("error")
	data := rawjson.Int(nil, `{"type":"error","sequence_number":`, s.events)
	for name, value := range details.Members() {
		if string(name) != "type" {
			data = append(append(rawjson.Quote(data, ",", name), ':'), value...)
		}
	}
	data = append(append(append(data, `,"error":`...), details...), '}')
	return sse.Append(nil, "error", data)
}

// appendEvent adds an event that has the address, and one more member, whose value is the parts in a row.
// They must be JSON with no line break.
func (s *Stream) appendEvent(dst []byte, kind string, address []byte, member string, parts ...[]byte) []byte {
	dst = append(append(dst, "event: "...), kind...)
	dst = append(append(dst, "\ndata: {\"type\":\""...), kind...)
	dst = append(append(rawjson.Int(dst, `","sequence_number":`, s.events), address...), member...)
	for _, part := range parts {
		dst = append(dst, part...)
	}
	s.events++
	return append(dst, "}\n\n"...)
}

func (s *Stream) quoted(text string) []byte { return rawjson.Quote(s.scratch, "", text) }

func (s *Stream) appendItemEvent(dst []byte, kind string, item []byte) []byte {
	var room [32]byte
	return s.appendEvent(dst, kind, rawjson.Int(room[:0], `,"output_index":`, s.items), `,"item":`, item)
}

var unfinishedTail = []byte(`],"status":"in_progress","incomplete_details":null,"usage":null}`)

// openItem begins the response too, if this is its first item.
func (s *Stream) openItem(dst []byte, kind, id string, item []byte) []byte {
	if s.response == nil {
		s.response = s.request.newResponse()
		dst = slices.Grow(dst, 2*cap(s.response)) // a caller that reuses it seldom needs more
		dst = s.appendEvent(dst, "response.created", nil, `,"response":`, s.response, unfinishedTail)
		dst = s.appendEvent(dst, "response.in_progress", nil, `,"response":`, s.response, unfinishedTail)
	}
	s.open, s.address = kind, rawjson.Int(rawjson.Quote(s.address[:0], `,"item_id":`, id), `,"output_index":`, s.items)
	return s.appendItemEvent(dst, "response.output_item.added", item)
}

func (s *Stream) endItem(dst, item []byte) []byte {
	dst = s.appendItemEvent(dst, "response.output_item.done", item)
	s.response, s.items, s.open = append(separate(s.response), item...), s.items+1, ""
	return dst
}

// closeItem ends the reasoning or the message, if either is open.
func (s *Stream) closeItem(dst []byte) []byte {
	if s.items == 0 && s.open == "" && s.thought.exists {
		dst = s.openReasoning(dst)
	}
	switch s.open {
	case reasoningItem:
		if summary := s.thought.summary; len(summary) > 0 {
			dst = s.appendEvent(dst, "response.reasoning_summary_text.done", s.address, `,"text":`, s.quoted(string(summary)))
			dst = s.appendEvent(dst, "response.reasoning_summary_part.done", s.address, `,"part":`, appendSummaryPart(s.scratch, summary))
		}
		return s.endItem(dst, s.request.appendReasoning(s.scratch, &s.thought))
	case messageItem:
		dst = s.appendEvent(dst, "response.output_text.done", s.address, `,"logprobs":[],"text":`, s.quoted(s.Text()))
		dst = s.appendEvent(dst, "response.content_part.done", s.address, `,"part":`, appendTextPart(s.scratch, s.Text()))
		return s.endItem(dst, s.request.appendMessage(s.scratch, completed, s.Text()))
	}
	return dst
}

func (s *Stream) openReasoning(dst []byte) []byte {
	return s.openItem(dst, reasoningItem, s.request.reasoningID(), s.request.appendReasoning(s.scratch, &reasoning{}))
}

func (s *Stream) appendThinking(dst []byte, text string) []byte {
	if s.open != reasoningItem {
		dst = s.openReasoning(dst)
		s.address = append(s.address, `,"summary_index":0`...)
		dst = s.appendEvent(dst, "response.reasoning_summary_part.added", s.address, `,"part":`, appendSummaryPart(s.scratch, nil))
	}
	s.thought.addText(s.request, text)
	return s.appendEvent(dst, "response.reasoning_summary_text.delta", s.address, `,"delta":`, s.quoted(text))
}

func (s *Stream) openMessage(dst []byte) []byte {
	dst = s.closeItem(dst)
	dst = s.openItem(dst, messageItem, s.request.messageID(), s.request.appendMessage(s.scratch, inProgress, ""))
	s.address = append(s.address, `,"content_index":0`...)
	return s.appendEvent(dst, "response.content_part.added", s.address, `,"part":`, appendTextPart(s.scratch, ""))
}

func (s *Stream) appendText(dst []byte, text string) []byte {
	if text == "" {
		return dst
	}
	if s.open != messageItem {
		dst = s.openMessage(dst)
	}
	s.text.WriteString(text)
	return s.appendEvent(dst, "response.output_text.delta", s.address, `,"logprobs":[],"delta":`, s.quoted(text))
}

func (s *Stream) appendCall(dst []byte, use llm.ToolUse) []byte {
	c := s.request.callOf(s.calls, use)
	s.calls++
	dst = s.openItem(dst, c.kind, c.id, c.append(s.scratch, inProgress))
	kind, input := "response."+c.kind+"_"+c.inputMember, s.quoted(c.input)
	dst = s.appendEvent(dst, kind+".delta", s.address, `,"delta":`, input)
	dst = s.appendEvent(dst, kind+".done", rawjson.Quote(s.address, `,"name":`, c.name), `,"`+c.inputMember+`":`, input)
	return s.endItem(dst, c.append(s.scratch, completed))
}
