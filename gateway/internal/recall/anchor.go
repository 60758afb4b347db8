package recall

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"hash"
	"hash/maphash"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/internal/wire/rawjson"
	"github.com/toolgate/toolgate/llm"
)

// contentMark begins the anchors that are not call ids.
const contentMark = "#"

func isContentAnchor(anchor string) bool { return strings.HasPrefix(anchor, contentMark) }

// idAnchor is the id itself, unless that is not one that the API would make.
func idAnchor(id string) string {
	if len(id) <= 128 && !slices.ContainsFunc([]byte(id), func(c byte) bool { return c < '-' || c > 'z' }) {
		return id
	}
	d := newDigest()
	d.add([]byte(id))
	return d.sum()
}

// contentAnchor stands for a turn that has no call id. It covers all that came before, so that
// two conversations which merely end alike do not get each other's hidden turns.
func (r *Run) contentAnchor(index int, shown llm.Content) string {
	d := newDigest()
	d.add([]byte(r.prefix(index)), []byte(r.request.Context))
	d.add([]byte(strings.Join(strings.Fields(shown.Text()), ""))) // clients trim text, and join it in their own ways
	for _, use := range shown.ToolUses() {
		d.add([]byte(use.Name), use.Input)
	}
	return contentMark + d.sum()
}

// prefix identifies what stands before an assistant message, or the end. A signature holds only
// while that is unchanged. It leaves out cache markers, thinking and how the JSON is spelled.
func (r *Run) prefix(index int) string {
	if r.prefixes != nil {
		return r.prefixes[index]
	}
	opening := slices.Clip(r.request.System)
	for _, tool := range r.request.Tools {
		opening = append(opening, llm.Block(tool))
	}
	messages := r.request.Messages
	r.prefixes = make([]string, len(messages)+1)
	prefix, from := r.memory.extend("", []llm.Message{{Content: opening}}), 0
	for i := range r.prefixes {
		if i == len(messages) || messages[i].Role == llm.Assistant {
			prefix, from = r.memory.extend(prefix, messages[from:i]), i
			r.prefixes[i] = prefix
		}
	}
	return r.prefixes[index]
}

// extend returns the digest of a prefix and the messages after it. Messages come again in the same
// spelling, so a quick hash of that finds the digest of most.
func (m *Memory) extend(prefix string, messages []llm.Message) string {
	spelling := maphash.String(m.seed, prefix)
	for _, message := range messages {
		spelling = maphash.Comparable(m.seed, [2]uint64{spelling, maphash.String(m.seed, string(message.Role))})
		for _, block := range message.Content {
			spelling = maphash.Comparable(m.seed, [2]uint64{spelling, maphash.Bytes(m.seed, block)})
		}
	}
	if known, ok := m.prefixes.Get(spelling); ok {
		return known
	}
	d := newDigest()
	d.add([]byte(prefix))
	for _, message := range messages {
		d.add([]byte(message.Role))
		for _, block := range message.Content {
			d.block(rawjson.Value(block))
		}
	}
	extended := d.sum()
	m.prefixes.Put(spelling, extended, 1)
	return extended
}

type digest struct {
	hash   hash.Hash
	length [8]byte
}

func newDigest() *digest { return &digest{hash: sha256.New()} }

func (d *digest) add(parts ...[]byte) {
	for _, part := range parts {
		if len(part) > 0 {
			d.hash.Write(binary.AppendUvarint(d.length[:0], uint64(len(part))))
			d.hash.Write(part)
		}
	}
}

func (d *digest) sum() string { return hex.EncodeToString(d.hash.Sum(nil)[:16]) }

func (d *digest) block(block rawjson.Value) {
	var name, id, text, source rawjson.Value
	for key, value := range block.Members() {
		switch string(key) {
		case "name":
			name = value
		case "id", "tool_use_id":
			id = value
		case "text", "content", "description":
			text = value
		case "source":
			source = value
		}
	}
	d.add(name.Bytes(), id.Bytes(), text.Bytes(), source.Get("data").Bytes(), source.Get("url").Bytes(), source.Get("file_id").Bytes())
	for part := range text.Elements() { // a result's parts, which hold no further ones
		d.add(part.Get("text").Bytes(), part.Get("source").Get("data").Bytes())
	}
}
