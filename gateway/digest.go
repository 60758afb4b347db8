package gateway

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"hash"
	"slices"
	"strconv"
	"strings"

	"github.com/toolgate/toolgate/internal/wire/rawjson"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/llm"
)

// Digests stand for parts of a conversation that the store does not keep. They leave out what
// clients change from one request to the next: cache markers, thinking, and how the JSON is spelled.
// Stores hold them, so the way in which they are computed must not change.

// The marks that begin the anchors which are not call ids.
const (
	turnMark    = "#"
	requestMark = "?"
)

// digests computes those of one request, each when it is first needed.
type digests struct {
	request  *request
	context  string   // tells one customer's conversation from an identical one
	prefixes []string // by message; empty until it is known
	whole    string
}

// idAnchor is the id itself, unless that is not one that the API would make.
func idAnchor(id string) string {
	if id != "" && len(id) <= 128 && !strings.ContainsFunc(id, func(c rune) bool { return c < '-' || c > 'z' }) {
		return id
	}
	d := newDigest()
	d.add([]byte(id))
	return d.sum()
}

// ofTurn is the anchor of a turn that has no call id. It covers all that came before, so that two
// conversations which merely end alike do not get each other's hidden turns.
func (ds *digests) ofTurn(index int, shown llm.Content) string {
	d := newDigest()
	d.add([]byte(ds.prefix(index)), []byte(ds.context))
	d.add([]byte(strings.Join(strings.Fields(shown.Text()), ""))) // clients trim text, and join it in their own ways
	for _, use := range shown.ToolUses() {
		d.add([]byte(use.Name), use.Input)
	}
	return turnMark + d.sum()
}

// prefix stands for all that comes before an assistant message, or before the end. The signatures
// of thinking hold only while that is unchanged.
func (ds *digests) prefix(index int) string {
	ds.makeRoom()
	if ds.prefixes[index] != "" {
		return ds.prefixes[index]
	}
	from := index
	for from > 0 && ds.prefixes[from] == "" {
		from--
	}
	messages, d := ds.request.Messages, newDigest()
	prefix, next := ds.prefixes[from], from+1
	if prefix == "" {
		prefix, next = d.chain("", []llm.Message{{Content: openingOf(ds.request.Request)}}), 0
	}
	for i := next; i <= index; i++ {
		if i == len(messages) || messages[i].Role == llm.Assistant {
			prefix, from = d.chain(prefix, messages[from:i]), i
			ds.prefixes[i] = prefix
		}
	}
	return prefix
}

func (ds *digests) makeRoom() {
	if ds.prefixes == nil {
		ds.prefixes = make([]string, len(ds.request.Messages)+1)
	}
}

func openingOf(request *llm.Request) llm.Content {
	opening := slices.Clip(request.System)
	for _, tool := range request.Tools {
		if !rawjson.Value(tool).Get("defer_loading").IsTrue() { // Claude Code adds these as the model finds them
			opening = append(opening, llm.Block(tool))
		}
	}
	return opening
}

// fitsAt reports whether a stored turn came after what is now before that assistant message. Most
// clients send that part again as it was. The checksum shows it, and then the stored digest holds.
func (ds *digests) fitsAt(stored *journal.Turn, index int) bool {
	ds.makeRoom()
	if ds.prefixes[index] == "" && stored.Checksum != 0 && stored.Checksum == ds.request.checksums().before(index) {
		ds.prefixes[index] = stored.Prefix
	}
	return stored.Prefix == ds.prefix(index)
}

// requestDigest is shared by a request and the same one sent again. Where the request has a call
// that the gateway delivered, that call's id already says which conversation this is, so only the
// messages from there on are read.
func (x *exchange) requestDigest() string {
	ds, messages := &x.run.digests, x.request.Messages
	if ds.whole != "" {
		return ds.whole
	}
	from := len(messages)
	for _, step := range x.run.steps {
		if step.Recorded != nil && !x.request.withoutIDs {
			from = step.Message
		}
	}
	before := strconv.Itoa(from)
	if from == len(messages) {
		before = ds.prefix(from)
	}
	ds.whole = requestMark + newDigest().chain(before+" "+ds.context, messages[from:])
	return ds.whole
}

type digest struct {
	hash    hash.Hash
	scratch []byte
}

func newDigest() *digest { return &digest{hash: sha256.New()} }

// chain returns the digest of an earlier digest and the messages that follow it.
func (d *digest) chain(earlier string, messages []llm.Message) string {
	d.hash.Reset()
	d.add([]byte(earlier))
	for _, message := range messages {
		d.add([]byte(message.Role))
		for _, block := range message.Content {
			d.addBlock(rawjson.Value(block))
		}
	}
	return d.sum()
}

func (d *digest) add(parts ...[]byte) {
	for _, part := range parts {
		if len(part) > 0 {
			d.scratch = binary.AppendUvarint(d.scratch[:0], uint64(len(part)))
			d.hash.Write(d.scratch)
			d.hash.Write(part)
		}
	}
}

func (d *digest) sum() string { return hex.EncodeToString(d.hash.Sum(nil)[:16]) }

func (d *digest) addBlock(block rawjson.Value) {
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
