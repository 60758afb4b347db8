package rawjson

import "iter"

// A Cursor reads a value from start to end. Walking a [Value] passes over a part once for each level
// that it is nested in; a Cursor does so once in all, which suits a large one.
type Cursor struct {
	rest []byte // it begins with a value, a name or a closing bracket
}

// NewCursor returns a cursor before v.
func NewCursor(v Value) *Cursor { return &Cursor{rest: v} }

// Left returns how many bytes have not been read.
func (c *Cursor) Left() int { return len(c.rest) }

// AtObject reports whether the next value is an object.
func (c *Cursor) AtObject() bool { return Value(c.rest).IsObject() }

// AtArray reports whether the next value is an array.
func (c *Cursor) AtArray() bool { return Value(c.rest).IsArray() }

// AtString reports whether the next value is a string.
func (c *Cursor) AtString() bool { return Value(c.rest).IsString() }

// Value reads the next value whole.
func (c *Cursor) Value() Value {
	value, rest := next(c.rest)
	c.rest = skipSeparators(rest)
	return value
}

// Span calls read, which must read the next value to its end, and returns that value.
func (c *Cursor) Span(read func()) Value {
	start := c.rest
	read()
	end := len(start) - len(c.rest)
	for end > 0 && isSeparator(start[end-1]) {
		end--
	}
	return start[:end:end]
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
			before := c.Left()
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
			before := c.Left()
			if !yield(i) {
				return
			}
			c.skipIfAt(before)
		}
	}
}

// name reads a member's name. Most are too short to repay a search for their end.
func (c *Cursor) name() []byte {
	for i := 1; i < len(c.rest) && c.rest[i] != '\\'; i++ {
		if c.rest[i] == '"' {
			name := c.rest[1:i:i]
			c.rest = skipSeparators(c.rest[i+1:])
			return name
		}
	}
	return c.Value().Bytes()
}

// enter steps over an opening bracket, or else over the whole value.
func (c *Cursor) enter(bracket byte) (entered bool) {
	if len(c.rest) == 0 || c.rest[0] != bracket {
		c.Value()
		return false
	}
	c.rest = skipSeparators(c.rest[1:])
	return true
}

// leave steps over a closing bracket if that comes next.
func (c *Cursor) leave() (left bool) {
	if len(c.rest) == 0 {
		return true
	}
	if !isClosing(c.rest[0]) {
		return false
	}
	c.rest = skipSeparators(c.rest[1:])
	return true
}

func (c *Cursor) skipIfAt(left int) {
	if c.Left() == left {
		c.Value()
	}
}
