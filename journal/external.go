package journal

import (
	"context"
	"errors"
	"time"

	"github.com/toolgate/toolgate/llm"
	"github.com/toolgate/toolgate/spend"
)

// An external run is one whose tools somebody else runs, such as a client of the gateway. Its calls
// are ordinary records, and their results are reported later, or never. It has no driver and no
// lease. Any process may add to it: an append names the record that it follows, and fails with
// [ErrOvertaken] if another process was quicker. The loser reads on and judges again.

// Errors of external runs.
var (
	ErrOvertaken   = errors.New("the run has records that the caller has not read")
	ErrAnchorMoved = errors.New("an anchor leads to another run than the caller expected")
	ErrNoRoom      = errors.New("a rate limit or a cap has no room for a call")
	ErrExternal    = errors.New("the run's tools are run by a client, so only that client can go on with it")
)

// External is what the record of a call adds when somebody else runs the tool.
type External struct {
	// Anchor is how later requests name the call, which is usually its id. It is set only on a
	// call that the client was given.
	Anchor string `json:"anchor,omitempty"`
	// Observed is the verdict that the rules gave, if the call was admitted in spite of it.
	Observed Verdict `json:"observed,omitempty"`
	// AskedUser says that the verdict was pending, and the client was told to ask its own user.
	AskedUser bool `json:"asked_user,omitempty"`
	// PromptID is the client's name for the user's turn in which the call was made, if it has one.
	PromptID string `json:"prompt_id,omitempty"`
	// Repeats is the id of the same call, delivered earlier and never answered.
	Repeats string `json:"repeats,omitempty"`
	// Imported counts the calls in the verdict's history that are not in this run's records.
	Imported int `json:"imported,omitempty"`
	// MayWrite is set if nothing states the tool's effect or counts its calls, but it is restricted and is no look-up.
	MayWrite bool `json:"may_write,omitempty"`
	// Price was charged when the call was delivered, in the ledger's row whose id is Charge.
	Price  spend.USD `json:"price_usd,omitempty"`
	Charge string    `json:"charge,omitempty"`
}

// A Turn is what the gateway must remember of one answer, beside its calls.
type Turn struct {
	// Request is a digest by which the same request is known if it comes again.
	Request string `json:"request,omitempty"`
	// Opening says that the request names no call of the run, so only Request can lead to the run.
	Opening bool `json:"opening,omitempty"`
	// Suspects has an anchor for each call with [External.MayWrite] in the answer to an opening request.
	Suspects []string `json:"suspects,omitempty"`
	// Resent is the digest of an opening request that had been answered with a write before.
	Resent string `json:"resent,omitempty"`
	// Held says that the answer was not delivered, because a call of it waits for approval.
	Held bool `json:"held,omitempty"`
	// Calls has the ids of the answer's calls, in order.
	Calls []string `json:"calls,omitempty"`
	// Anchor is how later requests name the answer, if they will differ from Messages.
	Anchor string `json:"anchor,omitempty"`
	// Messages has the hidden turns and then the answer, as the API must get them back. They fit
	// only after a conversation whose digest is Prefix.
	Messages []llm.Message `json:"messages,omitempty"`
	Prefix   string        `json:"prefix,omitempty"`
	// Checksum is a quick sum of that conversation as it was sent, or 0 if none was taken.
	Checksum uint32 `json:"checksum,omitempty"`
	// Plain says that the answer in Messages is known to hold only words and calls.
	Plain bool `json:"plain,omitempty"`
	// Response is set if later requests may give an id in place of the answer.
	Response *Response `json:"response,omitempty"`
}

// A Response is an answer in OpenAI's Responses format. It is encrypted with its id, which only the client has.
type Response struct {
	Anchor string `json:"anchor"`
	Sealed []byte `json:"sealed"`
}

// Masked stands for the values of masked fields in text that a client sent and the run does not keep.
type Masked struct {
	Digests []ValueDigest `json:"digests,omitempty"`
	// Key tells the secret of the digests from another, such as the key has after a rotation.
	Key string `json:"key,omitempty"`
	// Values are those that the run's records repeat, as when a model copies one into a call.
	Values []string `json:"values,omitempty"`
}

// A ValueDigest lets a value be found in a text, by whoever has the client's key.
type ValueDigest struct {
	Start  string `json:"start"` // of its first word
	Length int    `json:"length"`
	Whole  string `json:"whole"`
}

// Anchors returns the names by which a record lets its run be found.
func (r *Record) Anchors() (anchors []string) {
	switch {
	case r.Call != nil && r.Call.External != nil && r.Call.External.Anchor != "":
		return []string{r.Call.External.Anchor}
	case r.Passage != nil && r.Passage.Trace != nil:
		return r.Passage.Trace.Quotes
	case r.Turn == nil:
		return nil
	case r.Turn.Anchor != "" && len(r.Turn.Calls) == 0:
		anchors = append(anchors, r.Turn.Anchor)
	}
	if r.Turn.Response != nil {
		anchors = append(anchors, r.Turn.Response.Anchor)
	}
	if r.Turn.Opening {
		anchors = append(anchors, r.Turn.Request)
	}
	return append(anchors, r.Turn.Suspects...)
}

// A Log is an external run as far as it has been read. With only the summary's Run and Owner set,
// it stands for a run of which nothing has been read.
type Log struct {
	Summary Summary
	Length  int64    // how many records have been read; the last has this number
	Records []Record // the store appends to them, and never reads them

	// The store sets these for its own use.
	Number  int64
	Expires time.Time
	State   RunState
}

// A Head says which run an anchor leads to, and how far that run has got.
type Head struct {
	Anchor, Run string
	Started     time.Time
	Length      int64
}

// A Tail is a run's head with its last records.
type Tail struct {
	Head
	Records []Record // the last has the number Length

	// The store sets these for its own use.
	Number  int64
	Expires time.Time
}

// Join brings the log up to a tail of its run. It reports false if there are records between them,
// or the log is of an earlier run of the same id.
func (l *Log) Join(tail *Tail) bool {
	before := tail.Length - int64(len(tail.Records))
	if l.Length < before || l.Length > 0 && !l.Summary.Started.Equal(tail.Started) {
		return false
	}
	if l.Length > tail.Length {
		return true
	}
	added := tail.Records[l.Length-before:]
	for i := range added {
		l.Summary.Apply(&added[i])
		l.State.Apply(&added[i])
	}
	l.Records, l.Length = append(l.Records, added...), tail.Length
	l.Number, l.Expires = tail.Number, tail.Expires
	return true
}

// IsAt reports whether the log has all the records that the head counts.
func (l *Log) IsAt(head Head) bool {
	return l.Length >= head.Length && l.Summary.Started.Equal(head.Started)
}

// An Extension is what one append adds to an external run.
type Extension struct {
	Records []Record // Extend numbers them
	// Lifetime is how long the run is kept from now on. With 0, it is kept as long as before.
	Lifetime time.Duration
	// Hold and Release change the run's held data: named values that are needed only while a call
	// waits, and that, unlike records, can be erased.
	Hold    map[string][]byte
	Release []string
	// Expects has, for some anchors, the run that each was last seen to lead to, or "" for none. If the
	// records have such an anchor and another run has taken it since, Extend fails with [ErrAnchorMoved].
	Expects map[string]string
	// Starts and Charges are what the calls take of their tools' rate limits and of the budgets. If there
	// is no room for one of them, or there has lately been none, Extend fails with [ErrNoRoom].
	Starts  []RateStart
	Charges []*spend.ToolCharge
}

// A RateStart counts one call against the rate limit of that name.
type RateStart struct {
	Name    string
	Windows map[int]time.Duration // each one's span, by how many calls it allows
}

// An ExternalStore is a [Store] that also keeps external runs.
type ExternalStore interface {
	Store

	// Refresh brings a log up to date. It empties the log of a run that no longer exists.
	Refresh(ctx context.Context, log *Log) error

	// Extend adds all of an extension or none of it, durably, to the run and to the log. It starts
	// the run if the log is empty. It fails with ErrOvertaken unless the log was up to date,
	// and the [Call.Basis] of each admitted call too.
	Extend(ctx context.Context, log *Log, extension Extension) error

	// Held returns a piece of a run's held data, or nil if there is none.
	Held(ctx context.Context, run, name string) ([]byte, error)

	// Find returns a head for each of the anchors that leads to a run of the owner: the run whose
	// record last had it. There must be at least one anchor. See [Record.Anchors].
	Find(ctx context.Context, owner string, anchors []string) ([]Head, error)

	// Follow is Find for one anchor, along with the run's records. It leaves out those up to known, if
	// that is a head of the same run. It returns nil if the anchor leads to no run.
	Follow(ctx context.Context, owner, anchor string, known Head) (*Tail, error)

	// Sweep removes the runs whose lifetime is over.
	Sweep(ctx context.Context) error
}

// A Briefing is what an approver needs to know about a pending external call, whose conversation
// may not be recorded. It is held data, and is erased when the call is decided.
type Briefing struct {
	UserMessage string   `json:"user_message,omitempty"` // the latest
	Lookups     []Lookup `json:"lookups,omitempty"`      // the latest calls before it, oldest first
	Remark      string   `json:"remark,omitempty"`       // what the model said along with the call
}

// A Lookup is an earlier call and its result, as text for an approver.
type Lookup struct {
	Tool   string `json:"tool"`
	Input  string `json:"input"`
	Output string `json:"output"`
}

// BriefingName returns the name under which a call's [Briefing] is held, as JSON.
func BriefingName(call string) string { return "briefing:" + call }

// decideExternal records a decision without a lease, so that it keeps no request waiting.
func decideExternal(ctx context.Context, store ExternalStore, log *Log, d Decision, check func([]Record) error) error {
	for {
		if err := check(log.Records); err != nil {
			return err
		}
		record, err := Replay(log.Records).Decide(d)
		if err != nil {
			return err
		}
		record.Time = time.Now()
		err = store.Extend(ctx, log, Extension{Records: []Record{record}, Release: []string{BriefingName(d.ID)}})
		if !errors.Is(err, ErrOvertaken) {
			return err
		}
		if err := store.Refresh(ctx, log); err != nil {
			return err
		}
	}
}
