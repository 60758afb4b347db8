package journal

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math/big"
	"slices"
	"strconv"
	"strings"
	"time"

	jsonv2 "github.com/go-json-experiment/json"

	"github.com/toolgate/toolgate/internal/toolname"
	"github.com/toolgate/toolgate/internal/wire/rawjson"
)

// Some rules read the calls of every run, as "refund an order once" does. A store serves them from
// indexes, in four steps:
//
//  1. A rule states an [Index]: a tool, the fields that calls must share, and the fields to keep. The
//     store fills it from the runs that it has. From then on every append keeps it up to date,
//     whether or not the process that appends has the rule (index_update.go).
//  2. To judge a call, the keys that its rules need are read in one query, each with its version
//     (index_view.go). No lock is taken.
//  3. The verdict carries those versions as its [Call.Basis]. The append that admits the call checks
//     them in its own transaction, and fails with [ErrOvertaken] if one has changed.
//  4. The loser reads and judges again.
//
// The gateway may leave out the read, and assume the version 0, which only a key with no calls has.
//
// A refusal changes no key, so it is not checked: it was right at the moment of the read. An index
// is kept apart from the runs, so it outlasts them.

// An Index lets rules find the admitted calls of one tool, from all the runs of a policy.
type Index struct {
	Policy string `json:"policy,omitempty"` // see [Start.Policy]; the gate sets it
	Tool   string `json:"tool"`
	// Same has the fields whose values the calls must share. With none, all the tool's calls are found.
	Same []Field `json:"same,omitempty"`
	// Keep names the members of the input that rules read. No others are kept.
	Keep []string `json:"keep,omitempty"`
	// Within is how far back rules look. With 0 there is no limit, and calls are kept for ever.
	Within time.Duration `json:"within,omitempty"`
}

// A Field is a value in a call's input, or in the context of its run.
type Field struct {
	// Name is a path such as "order_id" or "payee.iban". In the context, it begins with [ContextPrefix].
	Name string `json:"name"`
	// Default stands for the field where it is absent. Nil means null.
	Default json.RawMessage `json:"default,omitempty"`
	// Numeric makes a string that holds a number equal to that number.
	Numeric bool `json:"numeric,omitempty"`
}

// ContextPrefix begins the name of a [Field] of the context.
const ContextPrefix = "context."

func (f Field) isOfContext() bool { return strings.HasPrefix(f.Name, ContextPrefix) }

// Value returns the field's value for a call, in a form that equal values share.
func (f Field) Value(input json.RawMessage, context Context) json.RawMessage {
	path, inContext := strings.CutPrefix(f.Name, ContextPrefix)
	if inContext {
		input, _ = json.Marshal(context) // a context that is not JSON is never recorded
	}
	value, _ := rawjson.ParseObject(input) // what is not an object has no fields
	for name := range strings.SplitSeq(path, ".") {
		value = value.Get(name)
	}
	if value == nil {
		value = rawjson.Value(f.Default)
	}
	return f.canonical(json.RawMessage(value))
}

func (f Field) canonical(value json.RawMessage) json.RawMessage {
	if len(value) == 0 {
		return json.RawMessage("null")
	}
	if f.Numeric && rawjson.Value(value).IsString() {
		number := canonicalNumber(strings.TrimPrefix(rawjson.Value(value).Text(), "+"))
		if json.Valid([]byte(number)) {
			value = json.RawMessage(number)
		}
	}
	return json.RawMessage(withoutExponent(strings.TrimSpace(CanonicalInput(value))))
}

// withoutExponent writes a canonical number of ordinary size as people do. It returns other JSON as it is.
func withoutExponent(canonical string) string {
	const longest = 100
	_, exponentText, _ := strings.Cut(canonical, "e")
	exponent, err := strconv.Atoi(exponentText)
	if err != nil || len(canonical) > longest || max(exponent, -exponent) > longest {
		return canonical
	}
	number, isNumber := new(big.Rat).SetString(canonical)
	if !isNumber {
		return canonical
	}
	return number.FloatString(max(-exponent, 0))
}

// Definition returns a text that only equal indexes share. It is the index's JSON.
func (x *Index) Definition() string {
	encoded, _ := json.Marshal(x) // a default that is not JSON gives "", which no store accepts
	return string(encoded)
}

// MayHold reports whether a run with that tag may have calls for the index. See [Record.Tags].
func (x *Index) MayHold(tag string) bool {
	tool, isTool := strings.CutPrefix(tag, toolTag(""))
	return isTool && toolname.Matches(x.Tool, tool)
}

// valuesOf returns a call's values in the fields of Same, by name.
func (x *Index) valuesOf(input json.RawMessage, context Context) map[string]json.RawMessage {
	values := make(map[string]json.RawMessage, len(x.Same))
	for _, field := range x.Same {
		values[field.Name] = field.Value(input, context)
	}
	return values
}

// A Key names the calls of one policy and tool that have the same values in the same fields. It does
// not depend on what is kept or for how long, so a rule that is edited still finds its calls.
type Key string

func indexKey(policy, tool string, values map[string]json.RawMessage) Key {
	text := fmt.Appendf(nil, "%q %q", policy, tool)
	for _, name := range slices.Sorted(maps.Keys(values)) {
		text = fmt.Appendf(text, " %q %q", name, values[name])
	}
	return Key(digest(text))
}

func digest(text []byte) string {
	sum := sha256.Sum256(text)
	return hex.EncodeToString(sum[:16])
}

// An IndexedCall is what is kept of an admitted call under one key.
type IndexedCall struct {
	Policy string    `json:"policy,omitempty"`
	Tool   string    `json:"tool"` // as the index spells it
	Run    string    `json:"run"`
	ID     string    `json:"id"`
	Seq    int64     `json:"seq"` // of the record that admitted it
	At     time.Time `json:"at,omitzero"`
	// Slot is a digest of the call's run, thread and id. Its result has the same.
	Slot string `json:"slot"`

	Same  map[string]json.RawMessage `json:"same,omitempty"` // the values that make its key
	Kept  []string                   `json:"kept,omitempty"`
	Input map[string]json.RawMessage `json:"input,omitempty"` // those of Kept that the input had

	Open    bool      `json:"-"` // it has no result yet
	Expires time.Time `json:"-"` // when no rule can see it any more; zero for never
}

// Key returns the key under which the call is kept.
func (c *IndexedCall) Key() Key { return indexKey(c.Policy, c.Tool, c.Same) }

// Encode returns the call as the JSON that stores keep.
func (c *IndexedCall) Encode() ([]byte, error) { return jsonv2.Marshal(c, exact) }

// DecodeIndexedCall reads what [IndexedCall.Encode] wrote.
func DecodeIndexedCall(data []byte) (call IndexedCall, err error) {
	err = jsonv2.Unmarshal(data, &call, exact)
	return call, err
}

// A KeyQuery asks for the calls under a key that were admitted at Since or later, or at an unknown time.
type KeyQuery struct {
	Index Index
	Key   Key
	Since time.Time // zero for all
}

// KeyCalls answers a [KeyQuery].
type KeyCalls struct {
	// Version changes whenever a call is added under the key. It is 0 for a key that is not in use.
	Version int64
	Calls   []IndexedCall // oldest first
}

// MaxKeyCalls is the most calls that one [KeyQuery] returns.
const MaxKeyCalls = 10_000

// ErrTooManyCalls means that a query has more than [MaxKeyCalls].
var ErrTooManyCalls = fmt.Errorf("a rule would read more than %d calls of all runs; it needs a shorter time, or more fields that calls must share", MaxKeyCalls)

// An IndexReader answers queries, in their order. It adds any index that it lacks.
type IndexReader interface {
	ReadIndex(ctx context.Context, queries []KeyQuery) ([]KeyCalls, error)
}

// An IndexStore is a [Store] that keeps indexes. Its appends honour [Call.Basis].
type IndexStore interface {
	IndexReader

	// AddIndexes starts to keep the indexes that are new, and fills them from the runs in the store.
	AddIndexes(ctx context.Context, indexes []Index) error

	// IndexedCalls returns what the indexes keep of the calls that match, oldest first.
	IndexedCalls(ctx context.Context, filter CallFilter) ([]IndexedCall, error)

	// ForgetCalls erases what IndexedCalls would return, and returns it.
	ForgetCalls(ctx context.Context, filter CallFilter) ([]IndexedCall, error)

	// ReleaseCall takes a call that did not happen out of every index, also those that are added
	// later. It returns what was kept of it, or [ErrNotIndexed].
	ReleaseCall(ctx context.Context, run, id string) ([]IndexedCall, error)
}

// ErrNotIndexed means that no index has a call.
var ErrNotIndexed = errors.New("no rule keeps such a call")

// A CallFilter selects indexed calls. The zero value selects all.
type CallFilter struct {
	Run, ID, Tool string
	// Values maps the names of fields to values that must be kept. A string is written bare, and
	// anything else as JSON.
	Values map[string]string
}

// Matches reports whether the filter selects a call.
func (f CallFilter) Matches(c *IndexedCall) bool {
	if f.Run != "" && f.Run != c.Run || f.ID != "" && f.ID != c.ID || f.Tool != "" && f.Tool != c.Tool {
		return false
	}
	for name, text := range f.Values {
		if !isWrittenAs(c.Same[name], text) && !isWrittenAs(c.Input[name], text) {
			return false
		}
	}
	return true
}

func isWrittenAs(value json.RawMessage, text string) bool {
	if rawjson.Value(value).IsString() {
		return rawjson.Value(value).Text() == text
	}
	return value != nil && sameInput(value, json.RawMessage(text))
}

// SortCalls puts the oldest call first.
func SortCalls(calls []IndexedCall) {
	slices.SortStableFunc(calls, func(a, b IndexedCall) int { return a.At.Compare(b.At) })
}
