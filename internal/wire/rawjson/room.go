package rawjson

// A Room is memory for values to be built in, so that the many of one text share an allocation.
// The zero value has none.
type Room []byte

// Take returns an empty slice with that capacity: from the room if it has enough, and else new.
func (r *Room) Take(size int) []byte {
	if size > cap(*r) {
		return make([]byte, 0, size)
	}
	taken := (*r)[:0:size]
	*r = (*r)[size:size]
	return taken
}
