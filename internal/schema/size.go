package schema

import (
	"strings"
	"unsafe"
)

// What the maps of a schema keep, in bytes, with the room that they leave free.
const (
	bytesPerMap  = 300
	bytesPerName = 200 // in properties, order, names and folded, and in the library's own
	bytesPerItem = 100 // of an enum, in its identities and in the library's copy
)

// Size estimates the bytes of memory that s keeps, patterns included.
func (s *Schema) Size() int { return s.size }

// measure estimates the size of all but the patterns, for a document of the given length.
func (s *Schema) measure(length int) int {
	size := int(unsafe.Sizeof(*s)) + length + s.doc.size()
	for _, n := range s.nodes {
		size += n.size()
	}
	return size + size/8 // the allocator rounds sizes up
}

func (v *value) size() int {
	size := cap(v.kids) * int(unsafe.Sizeof(*v))
	if strings.Contains(v.raw, `\`) {
		size += len(v.raw) // the library keeps it unescaped
	}
	for i := range v.kids {
		size += v.kids[i].size()
	}
	return size
}

func (n *node) size() int {
	size := int(unsafe.Sizeof(*n)+unsafe.Sizeof(*n.Schema)) + 2*len(n.Location) + len(n.links)*int(unsafe.Sizeof(guide{}))
	for _, name := range n.mentions() {
		size += bytesPerName + len(name)
	}
	if len(n.names) > 0 {
		size += 4 * bytesPerMap
	}
	for _, e := range n.enums {
		size += bytesPerMap
		for identity := range e.identities {
			size += bytesPerItem + len(identity)
		}
	}
	for _, b := range n.bounds {
		size += bytesPerMap + len(b.limit.digits) + 2*max(b.limit.point, -b.limit.point)
	}
	// The library keeps a decoded copy of these values.
	for _, keyword := range []string{"enum", "const", "default", "examples"} {
		size += decodedSize(n.source.get(keyword))
	}
	return size
}

// decodedSize estimates the size of v as Go maps and slices.
func decodedSize(v *value) int {
	if v == nil {
		return 0
	}
	size := 32
	if v.kind == kindObject {
		size += bytesPerMap + 32*len(v.kids)
	}
	for i := range v.kids {
		size += decodedSize(&v.kids[i])
	}
	return size
}
