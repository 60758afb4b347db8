package rawjson

import (
	"bytes"
	"iter"

	"github.com/go-json-experiment/json/jsontext"
)

// A Cursor checks a text as it reads it from start to end. Walking a [Value] passes over a part
// once for each level that it is nested in; a Cursor does so once in all, which suits a large text.
type Cursor struct {
	data    []byte
	options []jsontext.Options
	decoder *jsontext.Decoder
	failed  bool
}

// NewCursor returns a cursor before the value of data. What it reads counts only if [Cursor.End]
// then returns nil.
func NewCursor(data []byte) *Cursor {
	return newCursor(data, lenient)
}

// NewStrictCursor is [NewCursor] for a text that must also be well-formed Unicode. See [Mend].
func NewStrictCursor(data []byte) *Cursor { return newCursor(data, strict) }

func newCursor(data []byte, options []jsontext.Options) *Cursor {
	return &Cursor{data: data, options: options, decoder: jsontext.NewDecoder(bytes.NewBuffer(data), options...)}
}

// End says what is wrong with the text, however much of it has been read.
func (c *Cursor) End() error {
	read := c.offset()
	if !c.failed && read > 0 && c.decoder.StackDepth() == 0 && len(bytes.TrimLeft(c.data[read:], " \t\r\n")) == 0 {
		return nil
	}
	return check(c.data, c.options)
}

// Left returns how many bytes of the text have not been read.
func (c *Cursor) Left() int { return len(c.data) - c.offset() }

// AtObject reports whether the next value is an object.
func (c *Cursor) AtObject() bool { return c.decoder.PeekKind() == '{' }

// AtArray reports whether the next value is an array.
func (c *Cursor) AtArray() bool { return c.decoder.PeekKind() == '[' }

// AtString reports whether the next value is a string.
func (c *Cursor) AtString() bool { return c.decoder.PeekKind() == '"' }

// Value reads the next value whole. It is a slice of the text, or nil if the text is not valid.
func (c *Cursor) Value() Value {
	value, err := c.decoder.ReadValue()
	c.failed = c.failed || err != nil
	if c.failed {
		return nil
	}
	end := c.offset()
	return c.data[end-len(value) : end : end]
}

// Span calls read, which must read the next value to its end, and returns that value.
func (c *Cursor) Span(read func()) Value {
	start := c.offset()
	read()
	return bytes.TrimLeft(c.data[start:c.offset()], ":, \t\r\n")
}

// Members enters the next value if it is an object, and yields each name with the cursor before
// its value. A value that the loop does not read is skipped. To leave the loop is to stop reading.
func (c *Cursor) Members() iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		c.each('{', '}', func() bool {
			name := c.Value()
			return name != nil && c.visit(func() bool { return yield(name.Bytes()) })
		})
	}
}

// Elements is [Cursor.Members] for an array, and yields each index.
func (c *Cursor) Elements() iter.Seq[int] {
	return func(yield func(int) bool) {
		i := -1
		c.each('[', ']', func() bool { return c.visit(func() bool { i++; return yield(i) }) })
	}
}

func (c *Cursor) each(opening, closing jsontext.Kind, item func() bool) {
	if c.decoder.PeekKind() != opening {
		c.Value()
		return
	}
	c.bracket()
	for !c.failed && c.decoder.PeekKind() != closing {
		c.failed = !item() || c.failed
	}
	c.bracket()
}

func (c *Cursor) visit(read func() bool) (more bool) {
	before := c.offset()
	more = read()
	if more && c.offset() == before {
		c.Value()
	}
	return more
}

func (c *Cursor) bracket() {
	_, err := c.decoder.ReadToken()
	c.failed = c.failed || err != nil
}

func (c *Cursor) offset() int { return int(c.decoder.InputOffset()) }
