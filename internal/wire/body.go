package wire

import (
	"io"
	"maps"
	"slices"

	"github.com/toolgate/toolgate/internal/wire/rawjson"
	"github.com/toolgate/toolgate/llm"
)

// A Body is an encoded request. It shares the request's blocks, so that a long transcript can be
// sent turn after turn without a copy. Equal requests give equal bytes.
type Body struct {
	head     []byte // the members before the system prompt
	system   llm.Content
	tools    []llm.Tool
	messages []llm.Message
	size     int
}

// NewBody returns the body of a request for a message. The error is an [*llm.Error].
func NewBody(model string, stream bool, req *llm.Request) (*Body, error) {
	head := rawjson.Int(rawjson.Quote(make([]byte, 0, 128), `{"model":`, model), `,"max_tokens":`, int64(req.MaxTokens))
	if stream {
		head = append(head, `,"stream":true`...)
	}
	return newBody(head, req, func(string) bool { return true })
}

// EncodeCount returns the body of a request to count tokens, which refuses the fields that only
// concern the reply.
func EncodeCount(model string, req *llm.Request) ([]byte, error) {
	body, err := newBody(rawjson.Quote(nil, `{"model":`, model), req, func(field string) bool {
		switch field {
		case "cache_control", "compaction", "context_management", "mcp_servers", "output_config", "output_format",
			"resumption", "speed", "thinking", "tool_choice":
			return true
		}
		return false
	})
	if err != nil {
		return nil, err
	}
	return body.Bytes(), nil
}

func newBody(head []byte, req *llm.Request, wanted func(field string) bool) (*Body, error) {
	var space [8]string
	names := space[:0]
	for name, value := range req.Fields {
		if err := CheckField(name, value); err != nil {
			return nil, err
		}
		if wanted(name) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	for _, name := range names {
		head = append(append(rawjson.Quote(head, ",", name), ':'), req.Fields[name]...)
	}
	// The list of messages is copied because a transport may still be reading after a refusal.
	b := &Body{head: head, system: req.System, tools: req.Tools, messages: withoutForeignThinking(req.Messages)}
	var w window
	for part := range b.parts() {
		b.write(&w, part)
	}
	b.size = w.seen
	if b.size > MaxRequestBytes {
		return nil, TooLarge(b.size)
	}
	return b, nil
}

// Len returns the body's length in bytes.
func (b *Body) Len() int { return b.size }

// Bytes returns the body as one piece.
func (b *Body) Bytes() []byte {
	data := make([]byte, b.size)
	_, _ = b.Reader().Read(data) // it fills what it is given
	return data
}

// Reader returns a reader of the body from its start.
func (b *Body) Reader() io.ReadCloser { return &bodyReader{body: b} }

type bodyReader struct {
	body         *Body
	part, offset int
}

func (r *bodyReader) Read(p []byte) (int, error) {
	w := window{room: p}
	for ; r.part < r.body.parts(); r.part, r.offset = r.part+1, 0 {
		before := len(w.room)
		w.seen, w.skip = 0, r.offset
		r.body.write(&w, r.part)
		r.offset += before - len(w.room)
		if r.offset < w.seen {
			return len(p), nil
		}
	}
	return len(p) - len(w.room), io.EOF
}

func (r *bodyReader) Close() error { return nil }

// The parts are all that comes before the messages, each message, and the end.
func (b *Body) parts() int { return len(b.messages) + 2 }

func (b *Body) write(w *window, part int) {
	switch part {
	case 0:
		put(w, b.head)
		if len(b.system) > 0 {
			putArray(w, `,"system":[`, b.system)
		}
		if len(b.tools) > 0 {
			putArray(w, `,"tools":[`, b.tools)
		}
		put(w, `,"messages":[`)
	case b.parts() - 1:
		put(w, "]}")
	default:
		if part > 1 {
			put(w, ",")
		}
		writeMessage(w, &b.messages[part-1])
	}
}

func writeMessage(w *window, m *llm.Message) {
	switch m.Role {
	case llm.User:
		put(w, `{"role":"user"`)
	case llm.Assistant:
		put(w, `{"role":"assistant"`)
	default:
		put(w, rawjson.Quote(nil, `{"role":`, string(m.Role)))
	}
	putArray(w, `,"content":[`, m.Content)
	put(w, "}")
}

// A window counts all that is put in it, and keeps what comes after skip bytes and fits in room.
type window struct {
	room       []byte
	skip, seen int
}

func put[T ~string | ~[]byte](w *window, piece T) {
	if from := max(w.skip-w.seen, 0); from < len(piece) {
		w.room = w.room[copy(w.room, piece[from:]):]
	}
	w.seen += len(piece)
}

func putArray[T ~[]byte](w *window, opening string, items []T) {
	put(w, opening)
	for i, item := range items {
		if i > 0 {
			put(w, ",")
		}
		put(w, item)
	}
	put(w, "]")
}

// Placement returns the fields of a request that say where and for whom it runs. They hold for any
// other request that carries the same conversation.
func Placement(fields map[string]any) map[string]any {
	kept := maps.Clone(fields)
	maps.DeleteFunc(kept, func(name string, _ any) bool {
		return name != "inference_geo" && name != "service_tier" && name != "metadata"
	})
	return kept
}
