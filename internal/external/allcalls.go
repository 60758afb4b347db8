package external

import (
	"context"
	"slices"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/journal"
)

// Name returns the name that the policy's runs have as their [journal.Start.Policy].
func (p *Policy) Name() string { return p.name }

// Indexes returns the indexes that the policy's rules read.
func (p *Policy) Indexes() []journal.Index { return slices.Clone(p.indexes) }

func (p *Policy) collectIndexes(tools []Tool) {
	p.indexes = p.program.Indexes()
	for _, tool := range tools {
		p.indexes = append(p.indexes, toolgate.Tool{Name: tool.Name}.With(tool.Options...).Indexes()...)
	}
	for i := range p.indexes {
		p.indexes[i].Policy = p.name
	}
}

// ReadAllCallsFrom says where rules find the calls of all runs. Until it is called, such a rule
// refuses every call. What is read is used for every later verdict, and is its [journal.Call.Basis],
// so call it again before each attempt to record verdicts.
func (c *Conversation) ReadAllCallsFrom(ctx context.Context, reader journal.IndexReader) {
	view := &journal.IndexView{Reader: reader, Run: c.shared.Run, Policy: c.policy.name}
	c.State.History.View = view
	c.withAllCalls = func(judge func()) { c.ReadErr = view.Judge(ctx, judge) }
}
