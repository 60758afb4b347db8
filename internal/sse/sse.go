// Package sse reads server-sent events without copying them.
package sse

import (
	"bytes"
	"errors"
	"io"
	"sync"
)

const maxEventBytes = 64 << 20

// ErrTooLarge reports an event that is larger than a Reader accepts.
var ErrTooLarge = errors.New("an event of the stream is over the limit of 64 MiB")

// An Event is valid until the next call on its Reader.
type Event struct {
	Name []byte
	Data []byte // empty for a comment
	Raw  []byte // the event as it came, with its closing blank line, for a proxy to forward
}

const startSize = 2 << 10

var buffers = sync.Pool{New: func() any { return new([startSize]byte) }}

// A Reader splits a stream into events. Lines end in LF or CRLF.
type Reader struct {
	src    io.Reader
	err    error
	pooled *[startSize]byte
	buf    []byte // buf[start:] has not been returned yet
	start  int
	joined []byte // the data of an event that has several data lines
	begun  bool
}

// NewReader returns a Reader of src.
func NewReader(src io.Reader) *Reader {
	pooled := buffers.Get().(*[startSize]byte)
	return &Reader{src: src, pooled: pooled, buf: pooled[:0]}
}

// Release lets another Reader use r's buffer, and ends r. Calling it is optional.
func (r *Reader) Release() {
	if r.pooled != nil {
		buffers.Put(r.pooled)
	}
	*r = Reader{err: io.ErrClosedPipe}
}

// Next returns the next event. At the end of the stream the error is io.EOF, or
// io.ErrUnexpectedEOF if it ends in the middle of a line.
func (r *Reader) Next() (Event, error) {
	// Offsets are from r.start, so that they hold when fill moves the bytes.
	line, searched := 0, 0
	for {
		rest := r.buf[r.start:]
		if i := bytes.IndexByte(rest[searched:], '\n'); i >= 0 {
			searched += i + 1
			if n := searched - line; n == 1 || n == 2 && rest[line] == '\r' {
				return r.take(searched), nil
			}
			line = searched
			continue
		}
		searched = len(rest)
		switch {
		case r.err == nil:
			r.fill()
		case r.err != io.EOF || len(rest) == 0:
			return Event{}, r.err
		case line == len(rest): // only the last blank line is missing
			return r.take(line), nil
		default:
			return Event{}, io.ErrUnexpectedEOF
		}
	}
}

func (r *Reader) fill() {
	rest := r.buf[r.start:]
	switch {
	case len(rest) >= maxEventBytes:
		r.err = ErrTooLarge
		return
	case len(rest) == cap(r.buf):
		r.buf = append(make([]byte, 0, 2*len(rest)), rest...)
	case r.start > 0:
		r.buf = r.buf[:copy(r.buf, rest)]
	}
	r.start = 0
	n, err := r.src.Read(r.buf[len(r.buf):cap(r.buf)])
	r.buf, r.err = r.buf[:len(r.buf)+n], err
}

// take parses the next n bytes, which are whole lines, as an event.
func (r *Reader) take(n int) Event {
	e := Event{Raw: r.buf[r.start : r.start+n : r.start+n]}
	r.start += n
	rest, dataLines := e.Raw, 0
	if !r.begun {
		r.begun, rest = true, bytes.TrimPrefix(rest, []byte("\ufeff"))
	}
	for len(rest) > 1 {
		end := bytes.IndexByte(rest, '\n')
		line := bytes.TrimSuffix(rest[:end], []byte("\r"))
		rest = rest[end+1:]
		if name, ok := field(line, "event:"); ok {
			e.Name = name
		} else if data, ok := field(line, "data:"); ok {
			if dataLines++; dataLines == 2 {
				r.joined = append(r.joined[:0], e.Data...)
			}
			if e.Data = data; dataLines > 1 {
				r.joined = append(append(r.joined, '\n'), data...)
				e.Data = r.joined
			}
		}
	}
	return e
}

func field(line []byte, name string) (value []byte, ok bool) {
	if len(line) < len(name) || string(line[:len(name)]) != name {
		return nil, false
	}
	if value = line[len(name):]; len(value) > 0 && value[0] == ' ' {
		value = value[1:]
	}
	return value, true
}

// Append appends an event to dst. The name may be empty.
func Append(dst []byte, name string, data []byte) []byte {
	if name != "" {
		dst = append(append(append(dst, "event: "...), name...), '\n')
	}
	for line := range bytes.SplitSeq(data, []byte("\n")) {
		dst = append(append(append(dst, "data: "...), bytes.TrimSuffix(line, []byte("\r"))...), '\n')
	}
	return append(dst, '\n')
}
