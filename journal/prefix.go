package journal

import "context"

// The API's prompt cache serves a request only as far as it begins like an earlier one. A client that
// rewrites the start of its prompt pays in full each time, so the gateway records where that happens.

// A PromptPart is one of the parts of a prompt, which the cache reads in this order.
type PromptPart string

// The parts.
const (
	PartTools    PromptPart = "tools"
	PartSystem   PromptPart = "system"
	PartMessages PromptPart = "messages"
)

// A Prefix has checksums of the parts of a request's prompt, and says how they compare with those of
// the request before it in its conversation.
type Prefix struct {
	Tools    uint32 `json:"tools"`
	System   uint32 `json:"system"`
	Messages uint32 `json:"messages"`
	Length   int    `json:"length"` // the number of messages

	Compared bool       `json:"compared,omitzero"` // there was a request before it
	Changed  PromptPart `json:"changed,omitempty"` // the first part that differs
}

// PrefixChanges counts the requests that followed another in their conversation, and those of them
// whose prompts first differed in each part.
type PrefixChanges struct {
	Requests int `json:"requests"`
	Tools    int `json:"tools,omitzero"`
	System   int `json:"system,omitzero"`
	Messages int `json:"messages,omitzero"`
}

func (c *PrefixChanges) count(p *Prefix) {
	if p == nil || !p.Compared {
		return
	}
	c.Requests++
	switch p.Changed {
	case PartTools:
		c.Tools++
	case PartSystem:
		c.System++
	case PartMessages:
		c.Messages++
	}
}

// Frequent returns the part that changes most often, and how often, if it does so in at least two
// requests and one in four. A rarer change, such as a summary of a long conversation, costs little.
func (c PrefixChanges) Frequent() (part PromptPart, changes int) {
	changes = max(c.Tools, c.System, c.Messages)
	switch {
	case changes < 2 || 4*changes < c.Requests:
		return "", 0
	case changes == c.Tools:
		return PartTools, changes
	case changes == c.System:
		return PartSystem, changes
	}
	return PartMessages, changes
}

// RecentPrefixChanges sums the counts of an owner's latest hundred runs.
func RecentPrefixChanges(ctx context.Context, store Store, owner string) (sum PrefixChanges, err error) {
	runs, err := store.List(ctx, Filter{Owner: owner, Limit: 100})
	for _, run := range runs {
		sum.Requests += run.PrefixChanges.Requests
		sum.Tools += run.PrefixChanges.Tools
		sum.System += run.PrefixChanges.System
		sum.Messages += run.PrefixChanges.Messages
	}
	return sum, err
}
