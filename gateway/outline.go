package gateway

import (
	"bytes"
	"hash/crc32"

	"github.com/toolgate/toolgate/internal/wire"
	"github.com/toolgate/toolgate/internal/wire/rawjson"
)

// An outline is what one pass over the members of a block, or a tool, finds out about it.
type outline struct {
	// plain says that it names no file and has nothing nested, apart from a call's input. Its type is
	// no guide to that, since the name "type" may be repeated.
	plain bool
	// marked says that it has a cache marker, or may hold a block that has.
	marked bool
	// checksum covers all but its marker, whatever the order of its members.
	checksum uint32
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func outlineOf(object rawjson.Value) outline {
	o := outline{plain: true}
	for name, value := range object.Members() {
		if string(name) == "file_id" || string(name) != "input" && (value.IsObject() || value.IsArray()) {
			o.plain = false
		}
		if string(name) == wire.MarkerMember {
			o.marked = o.marked || !value.IsNull()
			continue
		}
		if string(name) == "content" && !value.IsString() || string(name) == "source" { // they may hold blocks
			o.marked = o.marked || bytes.Contains(value, []byte(`"`+wire.MarkerMember+`"`))
		}
		o.checksum += crc32.Update(uint32(len(name)), castagnoli, value)
	}
	return o
}

// outlines returns those of each message's blocks. A long request is passed over only once for them.
func (r *request) outlines() [][]outline {
	if r.outlined != nil {
		return r.outlined
	}
	r.outlined = make([][]outline, len(r.Messages))
	all := make([]outline, 0, 2*len(r.Messages))
	for i, message := range r.Messages {
		start := len(all)
		for _, block := range message.Content {
			all = append(all, outlineOf(rawjson.Value(block)))
		}
		r.outlined[i] = all[start:]
	}
	return r.outlined
}
