package mcpserver

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"slices"
	"sync"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/llm"
)

// unheardFor is how long the result of a cancelled write is kept for its client.
const unheardFor = 10 * time.Minute

// The topics of the notes by which unheard writes outlast the process.
const (
	topicUnheard = "unheard"
	topicHeard   = "heard"
)

// A session is an open run, and its writes whose results their clients have not been sent. A host
// that gives up on a slow write tells its model that it failed, and the model tries again. Giving
// the second call the id of the first gets it the first one's result, and does not repeat the write.
type session struct {
	*toolgate.Session
	mu      sync.Mutex
	unheard []*write
}

type write struct {
	use     llm.ToolUse
	input   [sha256.Size]byte
	request context.Context // ends if the client gives up; nil once it has ended unheard
	ended   time.Time
}

// unheardIn returns the writes that a run's records leave unheard.
func unheardIn(records []journal.Record) (writes []*write) {
	calls := map[string]*journal.Call{}
	for _, r := range records {
		switch {
		case r.Kind == journal.KindCall:
			calls[r.Call.ID] = r.Call
		case r.Kind == journal.KindNote && (r.Note.Topic == topicUnheard || r.Note.Topic == topicHeard):
			writes = slices.DeleteFunc(writes, func(w *write) bool { return w.use.ID == r.Note.Call })
			if call := calls[r.Note.Call]; call != nil && r.Note.Topic == topicUnheard {
				writes = append(writes, &write{use: call.Use(), input: digest(call.Use().Input), ended: r.Time})
			}
		}
	}
	return writes
}

// track returns the write to make for use. Give it to settle when it has ended.
func (s *session) track(ctx context.Context, use llm.ToolUse) (w *write, repeated bool) {
	w = &write{use: use, input: digest(use.Input), request: ctx}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.unheard = slices.DeleteFunc(s.unheard, func(old *write) bool { return old.request == nil && time.Since(old.ended) > unheardFor })
	for i, old := range s.unheard {
		if old.use.Name == use.Name && old.input == w.input && (old.request == nil || old.request.Err() != nil) {
			w.use, s.unheard[i] = old.use, w
			return w, true
		}
	}
	s.unheard = append(s.unheard, w)
	return w, false
}

// settle records whether the client is going to hear of a write.
func (s *session) settle(w *write, repeated bool, result *journal.Result) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	i, ctx := slices.Index(s.unheard, w), w.request
	if i < 0 { // a later call has taken it over
		return nil
	}
	if (ctx.Err() != nil || result == nil) && (repeated || mayHaveActed(result)) {
		w.request, w.ended = nil, time.Now()
		return s.Note(ctx, journal.Note{Topic: topicUnheard, Call: w.use.ID, Text: "the client gave up before it had the result"})
	}
	if s.unheard = slices.Delete(s.unheard, i, i+1); repeated {
		return s.Note(ctx, journal.Note{Topic: topicHeard, Call: w.use.ID, Text: "the client asked again, and was sent this call's result"})
	}
	return nil
}

// digest is the same for inputs that differ only in spacing and the order of keys.
func digest(input json.RawMessage) [sha256.Size]byte {
	value := jsontext.Value(llm.SafeInput(input)).Clone() // as the journal has it
	value.Format(jsontext.ReorderRawObjects(true))        // on an error, it is left as it came
	return sha256.Sum256(value)
}
