package schema

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"strings"
	"sync"

	"github.com/go-json-experiment/json/jsontext"
)

var (
	errTooDeep  = errors.New("nested too deeply")
	errTrailing = errors.New("more text follows the value")
)

type parser struct {
	buf     bytes.Buffer
	dec     jsontext.Decoder
	src     string
	pending []value // the children of the containers that are still open
}

var parsers = sync.Pool{New: func() any { return new(parser) }}

// parse reads one JSON value of at most maxDepth nested containers.
func parse(data []byte, maxDepth int) (value, error) {
	p := parsers.Get().(*parser)
	p.buf, p.src = *bytes.NewBuffer(data), string(data)
	p.dec.Reset(&p.buf, jsontext.AllowDuplicateNames(true))
	v, err := p.value(maxDepth)
	if err == nil && strings.TrimLeft(p.src[p.dec.InputOffset():], " \t\r\n") != "" {
		err = errTrailing
	}
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	if err == nil && len(data) <= maxPooledBytes {
		parsers.Put(p)
	}
	return v, err
}

// maxPooledBytes keeps pools from holding on to large inputs.
const maxPooledBytes = 16 << 10

func (p *parser) value(depth int) (value, error) {
	kind := kindNumber
	switch p.dec.PeekKind() {
	case '{':
		return p.container(kindObject, '}', depth)
	case '[':
		return p.container(kindArray, ']', depth)
	case '"':
		kind = kindString
	case 't', 'f':
		kind = kindBoolean
	case 'n':
		kind = kindNull
	}
	raw, err := p.scalar()
	return value{kind: kind, raw: raw}, err
}

func (p *parser) scalar() (string, error) {
	raw, err := p.dec.ReadValue()
	end := int(p.dec.InputOffset())
	return p.src[end-len(raw) : end], err
}

func (p *parser) container(kind kinds, closer jsontext.Kind, depth int) (value, error) {
	if depth <= 0 {
		return value{}, errTooDeep
	}
	if _, err := p.dec.ReadToken(); err != nil {
		return value{}, err
	}
	start := len(p.pending)
	for p.dec.PeekKind() != closer {
		var key string
		if kind == kindObject {
			raw, err := p.scalar()
			if err != nil {
				return value{}, err
			}
			key = unquote(raw)
		}
		kid, err := p.value(depth - 1)
		if err != nil {
			return value{}, err
		}
		kid.key, kid.label = key, key
		if len(p.pending) == cap(p.pending) {
			p.pending = slices.Grow(p.pending, len(p.pending)+16) // append grows large slices too slowly
		}
		p.pending = append(p.pending, kid)
	}
	_, err := p.dec.ReadToken()
	return value{kind: kind, kids: p.take(start)}, err
}

// take removes the pending values from start on. Of a long list, it copies the shorter part.
func (p *parser) take(start int) []value {
	outer, kids := p.pending[:start], p.pending[start:]
	if len(kids) > max(start, 1024) {
		p.pending = slices.Clone(outer)
		return kids
	}
	p.pending = outer
	return slices.Clone(kids)
}
