package toolgatetest

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"os"
	"strings"
)

// An Exchange is a request to the real API and its response.
type Exchange struct {
	Path        string          `json:"path"`
	Request     json.RawMessage `json:"request"`
	Status      int             `json:"status"`
	ContentType string          `json:"content_type"`
	Response    json.RawMessage `json:"response"` // for an event stream, its text as a JSON string
}

// ReadRecording reads a JSON file of the form {"exchanges": [...]}.
func ReadRecording(path string) ([]Exchange, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var recording struct{ Exchanges []Exchange }
	if err := json.Unmarshal(data, &recording); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return recording.Exchanges, nil
}

// Replay returns a reply that is the exchange's response: byte for byte if the request asks for the
// form that was recorded, and otherwise the same message in the other form. Faults, pacing and
// headers apply to it as to any reply. The signatures in the exchange are accepted as they are.
//
// A recorded count of tokens answers a request to count, and is skipped if none comes in its turn.
func Replay(exchange Exchange) Reply { return Reply{recorded: &exchange} }

func (r Reply) isCount() bool { return r.recorded != nil && r.recorded.Path == countPath }

func (s *Server) replay(reply Reply, req *Request) (*response, error) {
	e := reply.recorded
	if e.Status != http.StatusOK {
		return plainResponse(e.Status, e.Response), nil
	}
	m, events, err := e.decode()
	if err != nil {
		return nil, err
	}
	res, err := s.respondWith(m, req.Stream, reply.delivery)
	switch {
	case req.Stream && events != nil:
		res.events = events
	case !req.Stream && events == nil:
		res.events = plainResponse(e.Status, e.Response).events
	}
	return res, err
}

// decode returns the recorded message, and its events if it was streamed.
func (e *Exchange) decode() (message, []event, error) {
	var stream string
	if json.Unmarshal(e.Response, &stream) == nil {
		return decodeStream(stream)
	}
	fields, ok := decodeObject(e.Response)
	var raw struct{ Content []json.RawMessage }
	if !ok || json.Unmarshal(e.Response, &raw) != nil {
		return message{}, nil, errors.New("the recorded response is neither a message nor an event stream")
	}
	m := message{fields: fields}
	for _, block := range raw.Content {
		m.blocks = append(m.blocks, newOutBlock(part{block: block}))
	}
	return m, nil, nil
}

func decodeStream(stream string) (message, []event, error) {
	m := message{fields: object{}}
	var events []event
	for text := range strings.SplitAfterSeq(stream, "\n\n") {
		if text == "" {
			continue
		}
		_, data, _ := strings.Cut(text, "data:")
		fields, _ := decodeObject([]byte(data))
		m.apply(fields)
		events = append(events, event{kindOf(fields), []byte(text)})
	}
	if len(m.fields) == 0 {
		return m, nil, errors.New("the recorded stream has no message_start event")
	}
	return m, events, nil
}

func (m *message) apply(event object) {
	switch kindOf(event) {
	case "message_start":
		maps.Copy(m.fields, as[object](event["message"]))
	case "content_block_start":
		m.blocks = append(m.blocks, outBlock{fields: changed(as[object](event["content_block"]), nil)})
	case "content_block_delta":
		if len(m.blocks) > 0 {
			m.blocks[len(m.blocks)-1].apply(as[object](event["delta"]))
		}
	case "message_delta":
		maps.Copy(m.fields, as[object](event["delta"]))
		m.fields["usage"] = changed(as[object](m.fields["usage"]), as[object](event["usage"]))
	}
}

func (b *outBlock) apply(delta object) {
	for name, value := range delta {
		switch name {
		case "type":
		case "partial_json":
			if b.input == nil {
				b.input = new(string)
			}
			*b.input += as[string](value)
		case "citation":
			b.fields["citations"] = append(as[[]any](b.fields["citations"]), value)
		default:
			if text, ok := value.(string); ok {
				value = as[string](b.fields[name]) + text
			}
			b.fields[name] = value
		}
	}
}
