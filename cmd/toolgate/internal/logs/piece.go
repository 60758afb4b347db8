package logs

import (
	"bytes"
	"hash/maphash"
	"slices"
	"strconv"
	"time"

	"github.com/toolgate/toolgate/internal/wire/rawjson"
	"github.com/toolgate/toolgate/llm"
)

// A piece is what one record, or one span of it, says of a conversation.
type piece struct {
	file *File
	line int
	err  error

	form    form
	items   []*item
	replyAt int       // the index of the first item of the model's reply, or len(items)
	at      time.Time // when it began
	endedAt time.Time
	tools   []llm.Tool
	context rawjson.Value

	// isRequest means that it was sent to a model, so that others may repeat it. Otherwise it may be
	// a conversation that was saved when it ended.
	isRequest bool
	// namesModel means that it would do as a request, though data sets name a model too.
	namesModel bool
	// isReplyBody means that it is the body of a response, so the record before may be its request.
	isReplyBody bool
	// label is the id that a log of requests gives the conversation. It keeps equal conversations apart.
	label string
	// hasUnreadReply means that the reply seems to have calls that are not among the items. It is an
	// error unless a later request shows them.
	hasUnreadReply bool
	// repliesWithAll means that the request and the reply were logged with messages in common, so that replyAt says nothing.
	repliesWithAll bool
	// mayBeMetadata means that the record has a type that is not known. Sessions gain new ones often.
	mayBeMetadata bool
	// unread says why there seem to be calls that are not among the items. It is an error unless other
	// pieces of the conversation have calls.
	unread string
	// hasUnreadMessage means that a message of the model gave no call, and seems to have one.
	hasUnreadMessage bool
	sightings        []sighting
	untyped          *untypedSpan // if it is set, there are no items
	// isProgress means that it is a copy of a sub-agent's line, which the logs may have elsewhere too.
	isProgress bool

	// Pieces that share one of these belong to one conversation.
	trace, session, previousResponse string

	id     string // of its span, line or response
	parent string // the id of the span that holds its span
	agent  string // of a session. The additions of one agent stay in the order of the log
	reply  string // the id of the model's reply, if that is spread over several pieces
}

type form uint8

const (
	conversationSoFar form = iota
	addition               // only what is new
	looseMessage           // an addition to the conversation that its file holds
	spanEvent              // a part of a conversationSoFar; the others have the same id
	toolRun                // a call and its result, as the tool saw them
)

// An item is one block of a message.
type item struct {
	kind      kind
	role      llm.Role
	isFirst   bool   // of its message
	failed    bool   // of a result
	isSummary bool   // a text that stands for the conversation before it
	isChecked bool   // isRepeat has been set
	isRepeat  bool   // see [Call.IsRepeat]
	id, name  string // of a call, or of the call that a result answers
	// data is a JSON string for a text, the input of a call, the content of a result, or a whole block.
	data []byte
	at   time.Time

	hash uint64 // of its content
	// identity is the same wherever this very call is logged, and differs for an equal call made at
	// another time. It is zero if there is no telling.
	identity uint64
}

type kind uint8

const (
	textItem kind = iota
	callItem
	resultItem
	blockItem
)

func isCall(it *item) bool { return it.kind == callItem }

func (it *item) isSameCall(other *item) bool {
	return isCall(it) && isCall(other) && it.id == other.id && it.name == other.name
}

func (p *piece) place() Place { return Place{p.file.Name, p.line} }

func (p *piece) hasCalls() bool { return slices.ContainsFunc(p.items, isCall) }

// hasIssuedID reports whether a call's id is long enough to have come from an API, which makes it
// unique. Data sets and tests number their calls from 0 in each conversation.
func (it *item) hasIssuedID() bool { return it.kind == callItem && len(it.id) >= 20 }

var seed = maphash.MakeSeed()

func hashOf(text string) uint64 { return maphash.String(seed, text) }

func mix(a, b uint64) uint64 { return maphash.Comparable(seed, [2]uint64{a, b}) }

func (it *item) setHash() {
	switch it.kind {
	case textItem:
		it.hash = mix(hashOf(string(it.role)), maphash.Bytes(seed, rawjson.Value(it.data).Bytes()))
	case callItem:
		it.hash = mix(mix(hashOf(it.id), hashOf(it.name)), hashInput(it.data))
	default:
		it.hash = mix(hashOf(it.id), maphash.Bytes(seed, it.data))
	}
}

// hashInput ignores what changes when a client decodes a call's input and encodes it again.
func hashInput(input []byte) uint64 { return hashValue(bytes.TrimSpace(llm.SafeInput(input))) }

func hashValue(value rawjson.Value) (hash uint64) {
	switch {
	case value.IsObject():
		for name, member := range value.Members() {
			hash += mix(maphash.Bytes(seed, name), hashValue(member))
		}
	case value.IsArray():
		for element := range value.Elements() {
			hash = mix(hash, hashValue(element))
		}
	case value.IsString():
		hash = maphash.Bytes(seed, value.Bytes())
	case bytes.ContainsAny(value, ".E") || bytes.Contains(value, []byte("e-")):
		number, _ := strconv.ParseFloat(string(value), 64)
		hash = hashOf(strconv.FormatFloat(number, 'f', -1, 64)) + 1
	default:
		hash = maphash.Bytes(seed, value) + 1
	}
	return hash
}
