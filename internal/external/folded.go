package external

import (
	"context"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/llm"
)

// A program that never sends its conversation is judged by the run's records alone. To read them all
// for each call would make a run's cost grow with the square of its length. So the run keeps the
// conversation that its records have led to, and a request applies only those that are newer.

// A foldedConversation is what the first records of a run's log lead to, and has nothing else in it.
type foldedConversation struct {
	conversation *Conversation
	records      int
	secret       string
}

// foldedCopies is about how often a folded run is in memory: as records, decoded, and in the index of origins.
const foldedCopies = 3

// UpdateFolded is [Run.Update] with a conversation that has all of the log's records, and that is traced
// with the secret. Plan must first call [Conversation.BeginRequest]. It must apply to the conversation
// just those records that it returns, apart from a start.
func (r *Run) UpdateFolded(ctx context.Context, p *Policy, secret string, keepsText bool, plan func(journal.Log, *Conversation) (journal.Extension, error)) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	var c *Conversation
	err := r.updateLocked(ctx, func(log journal.Log) (journal.Extension, error) {
		c = r.takeFolded(p, secret, log)
		c.Trace(secret, keepsText)
		return plan(log, c)
	})
	if err != nil || foldedCopies*r.size > cachedBytes/2 {
		return err
	}
	c.BeginRequest(nil, toolgate.Call{}) // so that the request is not kept in memory
	r.folded = &foldedConversation{conversation: c, records: len(r.log.Records), secret: secret}
	r.updateCache()
	return nil
}

// takeFolded leaves the run with no conversation, since a plan that fails has changed the one it was given.
func (r *Run) takeFolded(p *Policy, secret string, log journal.Log) *Conversation {
	folded := r.folded
	r.folded = nil
	if folded == nil || folded.conversation.policy != p || folded.secret != secret {
		folded = &foldedConversation{conversation: p.Begin(nil, toolgate.Call{})}
	}
	folded.conversation.Load(log.Records[folded.records:], nil, false)
	return folded.conversation
}

// BeginRequest forgets what the last request declared and read. Its arguments are those of [Policy.Begin].
func (c *Conversation) BeginRequest(definitions []llm.Tool, shared toolgate.Call) {
	c.definitions, c.shared = definitions, shared
	c.declared, c.bound, c.ReadErr = nil, map[string]*boundTool{}, nil
	c.ReadAllCallsFrom(context.Background(), nil)
}
