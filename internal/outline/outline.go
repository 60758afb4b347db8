// Package outline sums up blocks and messages as they are first read. A client sends its whole
// conversation with each request, and most of it is words, calls and results. The meter, the checks on
// files and the planning of cache markers would each pass over all of that, and find nothing.
package outline

import (
	"bytes"
	"hash/crc32"

	"github.com/toolgate/toolgate/internal/wire/rawjson"
	"github.com/toolgate/toolgate/llm"
)

// An Outline describes a block, a tool or a message. The zero Outline says that it must be read.
type Outline struct {
	// Plain says that it holds only words, calls and results: no media, file, marker or reference to a tool.
	// It therefore costs no more than its bytes. A member that is not known here makes it false.
	Plain bool
	// Marked says that it has a cache marker, or may hold a block that has.
	Marked bool
	// Checksum covers all but its markers, whatever the order of its members. It shows up an
	// accidental change, and not one that is made to match.
	Checksum uint32
}

// A Source is a model that has outlines of the messages of the request that it is about to be sent.
type Source interface {
	OutlineOf(message int) Outline
}

// OfRole returns the outline of a message that has no content yet.
func OfRole(role llm.Role) Outline {
	o := Outline{Plain: true}
	for _, letter := range []byte(role) {
		o.Checksum = o.Checksum*prime + uint32(letter)
	}
	return o
}

const prime = 16777619

// Then returns the outline of what o describes, followed by what next describes.
func (o Outline) Then(next Outline) Outline {
	return Outline{Plain: o.Plain && next.Plain, Marked: o.Marked || next.Marked, Checksum: o.Checksum*prime + next.Checksum}
}

// Of returns the outline of a block or a tool.
func Of[T ~[]byte](object T) Outline { return Read(rawjson.NewCursor(rawjson.Value(object))) }

// OfAll returns the outline of a list of blocks or tools.
func OfAll[T ~[]byte](objects []T) Outline {
	all := Outline{Plain: true}
	for _, object := range objects {
		all = all.Then(Of(object))
	}
	return all
}

// OfText returns the outline of a text block that has this JSON string.
func OfText(text rawjson.Value) Outline {
	return Outline{Plain: true, Checksum: textTypeChecksum + checksum(len("text"), text)}
}

var textTypeChecksum = checksum(len("type"), []byte(`"text"`))

// OfOwn returns the outline of a block that toolgate spells in one way only, and gives no marker.
func OfOwn(block llm.Block, plain bool) Outline {
	return Outline{Plain: plain, Checksum: checksum(0, block)}
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func checksum(seed int, data []byte) uint32 { return crc32.Update(uint32(seed), castagnoli, data) }

// Read reads the block or tool at a cursor. It visits every member, so a repeated name hides nothing.
func Read(c *rawjson.Cursor) Outline { return readObject(c, true) }

func readObject(c *rawjson.Cursor, outermost bool) Outline {
	o := Outline{Plain: c.AtObject()}
	for name := range c.Members() {
		member := readMember(name, c, outermost)
		o = Outline{Plain: o.Plain && member.Plain, Marked: o.Marked || member.Marked, Checksum: o.Checksum + member.Checksum}
	}
	return o
}

func readMember(name []byte, c *rawjson.Cursor, outermost bool) Outline {
	switch {
	case outermost && string(name) == "content" && c.AtArray(): // the parts of a result
		parts := Outline{Plain: true}
		for range c.Elements() {
			parts = parts.Then(readObject(c, false))
		}
		return parts
	case outermost && string(name) == "caller" && c.AtObject():
		return readObject(c, false)
	}
	value := c.Value()
	isNested := value.IsObject() || value.IsArray()
	o := Outline{Checksum: checksum(len(name), value)}
	switch string(name) {
	case "cache_control":
		return Outline{Plain: value.IsNull(), Marked: !value.IsNull()}
	case "type":
		o.Plain = isPlainType(value)
	case "input":
		o.Plain = outermost
	case "text", "id", "name", "tool_use_id", "is_error", "thinking", "signature", "citations", "caller":
		o.Plain = !isNested
	case "content", "source":
		o.Plain = !isNested && string(name) == "content"
		o.Marked = isNested && bytes.Contains(value, []byte(`"cache_control"`))
	}
	return o
}

func isPlainType(kind rawjson.Value) bool {
	switch string(kind) {
	case `"text"`, `"tool_use"`, `"tool_result"`, `"thinking"`, `"direct"`: // the last is that of a call's caller
		return true
	}
	return false
}
