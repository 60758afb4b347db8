package upstream

import (
	"bufio"
	"cmp"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"io"
	"strings"

	"github.com/aws/smithy-go/eventstream"

	"github.com/toolgate/toolgate/internal/sse"
	"github.com/toolgate/toolgate/internal/wire"
	"github.com/toolgate/toolgate/internal/wire/rawjson"
)

// An eventStream reads AWS's binary frames as the server-sent events that they carry.
type eventStream struct {
	io.Closer
	frames  *bufio.Reader
	decoder *eventstream.Decoder
	events  []byte
	unread  []byte // the rest of events
}

func newEventStream(body io.ReadCloser) *eventStream {
	return &eventStream{Closer: body, frames: bufio.NewReader(body), decoder: eventstream.NewDecoder()}
}

func (s *eventStream) Read(p []byte) (int, error) {
	for len(s.unread) == 0 {
		if err := s.next(); err != nil {
			return 0, err
		}
	}
	n := copy(p, s.unread)
	s.unread = s.unread[n:]
	return n, nil
}

func (s *eventStream) next() error {
	if length, _ := s.frames.Peek(4); len(length) == 4 && binary.BigEndian.Uint32(length) > wire.MaxReplyBytes {
		return wire.ReplyTooLarge()
	}
	frame, err := s.decoder.Decode(s.frames, nil)
	if err != nil {
		return err
	}
	header := func(name string) string {
		if value := frame.Headers.Get(name); value != nil {
			return value.String()
		}
		return ""
	}
	payload, _ := rawjson.ParseObject(frame.Payload)
	var event []byte
	switch {
	case header(":message-type") != "event":
		exception := cmp.Or(header(":exception-type"), header(":error-code"))
		kind := cmp.Or(exceptionTypes[strings.ToLower(exception)], "api_error")
		event = errorBody(kind, cmp.Or(payload.Get("message").Text(), header(":error-message"), exception))
	case header(":event-type") == "chunk":
		event, err = base64.StdEncoding.AppendDecode(nil, payload.Get("bytes").Bytes())
	default:
		return nil
	}
	object, invalid := rawjson.ParseObject(event)
	if err != nil || invalid != nil {
		return wire.Malformed(fmt.Errorf("a frame holds no event: %w", cmp.Or(err, invalid)))
	}
	s.events = sse.Append(s.events[:0], object.Get("type").Text(), object)
	s.unread = s.events
	return nil
}

// exceptionTypes gives the Messages API's type for Bedrock's exceptions.
var exceptionTypes = map[string]string{
	"throttlingexception": "rate_limit_error", "serviceunavailableexception": "overloaded_error",
	"modeltimeoutexception": "timeout_error", "validationexception": "invalid_request_error",
}
