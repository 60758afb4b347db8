package rawjson

import "iter"

// A Cursor reads a value from start to end. Walking a [Value] passes over a part once for each level
// that it is nested in; a Cursor does so once in all, which suits a large one.
type Cursor struct {
	text []byte
	at   int // the offset of a value, a name, a closing bracket or the end
}

// NewCursor returns a cursor before v.
func NewCursor(v Value) *Cursor { return &Cursor{text: v} }

// Left returns how many bytes have not been read.
func (c *Cursor) Left() int { return len(c.text) - c.at }

// AtObject reports whether the next value is an object.
func (c *Cursor) AtObject() bool { return c.isAt('{') }

// AtArray reports whether the next value is an array.
func (c *Cursor) AtArray() bool { return c.isAt('[') }

// AtString reports whether the next value is a string.
func (c *Cursor) AtString() bool { return c.isAt('"') }

func (c *Cursor) isAt(first byte) bool { return c.at < len(c.text) && c.text[c.at] == first }

// Value reads the next value whole.
func (c *Cursor) Value() Value {
	start := c.at
	end := valueEnd(c.text, start)
	if end == start {
		c.at = len(c.text)
		return nil
	}
	c.moveTo(end)
	return c.text[start:end:end]
}

// Span calls read, which must read the next value to its end, and returns that value.
func (c *Cursor) Span(read func()) Value {
	start := c.at
	read()
	end := c.at
	for end > start && isSeparator(c.text[end-1]) {
		end--
	}
	return c.text[start:end:end]
}

// Members enters the next value if it is an object, and yields each name with the cursor before
// its value. A value that the loop does not read is skipped. To leave the loop is to stop reading.
func (c *Cursor) Members() iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		if !c.enter('{') {
			return
		}
		for !c.leave() {
			name := c.name()
			before := c.at
			if !yield(name) {
				return
			}
			c.skipIfAt(before)
		}
	}
}

// Elements is [Cursor.Members] for an array, and yields each index.
func (c *Cursor) Elements() iter.Seq[int] {
	return func(yield func(int) bool) {
		if !c.enter('[') {
			return
		}
		for i := 0; !c.leave(); i++ {
			before := c.at
			if !yield(i) {
				return
			}
			c.skipIfAt(before)
		}
	}
}

// name reads a member's name. Most are too short to repay a search for their end.
func (c *Cursor) name() []byte {
	text, start := c.text, c.at+1
	for i := start; i < len(text) && text[i] != '\\'; i++ {
		if text[i] == '"' {
			c.moveTo(i + 1)
			return text[start:i:i]
		}
	}
	return c.Value().Bytes()
}

// enter steps over an opening bracket, or else over the whole value.
func (c *Cursor) enter(bracket byte) (entered bool) {
	if !c.isAt(bracket) {
		c.Value()
		return false
	}
	c.moveTo(c.at + 1)
	return true
}

// leave steps over a closing bracket if that comes next.
func (c *Cursor) leave() (left bool) {
	if c.at >= len(c.text) {
		return true
	}
	if !isClosing(c.text[c.at]) {
		return false
	}
	c.moveTo(c.at + 1)
	return true
}

// moveTo puts the cursor at an offset, and past any separators there.
func (c *Cursor) moveTo(at int) {
	for at < len(c.text) && isSeparator(c.text[at]) {
		at++
	}
	c.at = at
}

func (c *Cursor) skipIfAt(at int) {
	if c.at == at {
		c.Value()
	}
}
