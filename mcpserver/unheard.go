package mcpserver

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"slices"
	"sync"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgate/toolgate/llm"
)

// unheardFor is how long the result of a cancelled write is kept for its client.
const unheardFor = 10 * time.Minute

// unheard are the writes whose results their clients have not been sent. A host that gives up on
// a slow write tells its model that it failed, and the model tries again. Giving the second call
// the id of the first gets it the first one's result, and does not repeat the write.
type unheard struct {
	mu     sync.Mutex
	writes map[writeKey][]*write
}

type writeKey struct {
	run, tool string
	input     [sha256.Size]byte
}

type write struct {
	use     llm.ToolUse
	request context.Context // ends if the client gives up
}

// track returns the call to make in place of use. Call done when it has ended.
func (u *unheard) track(ctx context.Context, run string, use llm.ToolUse) (_ llm.ToolUse, repeated bool, done func(acted bool)) {
	key, w := writeKey{run, use.Name, digest(use.Input)}, &write{use, ctx}
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.writes == nil {
		u.writes = map[writeKey][]*write{}
	}
	if i := slices.IndexFunc(u.writes[key], func(w *write) bool { return w.request.Err() != nil }); i >= 0 {
		w.use, repeated = u.writes[key][i].use, true
		u.writes[key][i] = w
	} else {
		u.writes[key] = append(u.writes[key], w)
	}
	return w.use, repeated, func(acted bool) {
		if ctx.Err() != nil && (acted || repeated) {
			time.AfterFunc(unheardFor, func() { u.forget(key, w) })
		} else {
			u.forget(key, w)
		}
	}
}

func (u *unheard) forget(key writeKey, w *write) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.writes[key] = slices.DeleteFunc(u.writes[key], func(other *write) bool { return other == w }); len(u.writes[key]) == 0 {
		delete(u.writes, key)
	}
}

// digest is the same for inputs that differ only in spacing and the order of keys.
func digest(input json.RawMessage) [sha256.Size]byte {
	value := jsontext.Value(input).Clone()
	value.Format(jsontext.ReorderRawObjects(true)) // on an error, it is left as it came
	return sha256.Sum256(value)
}
