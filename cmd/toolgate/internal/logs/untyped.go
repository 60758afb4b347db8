package logs

import (
	"fmt"
	"slices"

	"github.com/toolgate/toolgate/internal/wire/rawjson"
	"github.com/toolgate/toolgate/llm"
)

// A tracer's decorator makes the same untyped span of a tool as of any other function. Such a span is read
// as a tool's if a tool of its name is known. Any other may be a tool's too, and is reported, unless the
// trace shows calls in another way or there is a list of the tools.

// An untypedSpan is what a span would be as a tool's run.
type untypedSpan struct {
	run         *piece
	isKnown     bool // the options know a tool of its name
	toolsListed bool // they know all the tools
}

func (u *untypedSpan) name() string { return u.run.items[0].name }

func (d *decoder) readUntypedSpan(s span, name string, input, output rawjson.Value) {
	content, isKnown := object{{value: input}, {value: output}}, d.isTool(name)
	run := d.newToolRun(s, "", name, input, output)
	if run == nil || !isKnown && (run.unread != "" || seemsToHoldCalls(input) || seemsToHoldCalls(output)) {
		d.readOtherSpan(s, content)
		return
	}
	for _, it := range run.items {
		it.setHash()
	}
	p := d.newSpanPiece(toolRun, s)
	p.untyped = &untypedSpan{run, isKnown, d.ListsTools}
	d.keep(p)
}

// untypedRuns returns the untyped spans that are runs of tools. If others may be too, it says so.
func (g *group) untypedRuns(showsCalls bool) (runs []*piece, unread string) {
	if !slices.ContainsFunc(g.pieces, func(p *piece) bool { return p.untyped != nil }) {
		return nil, ""
	}
	holdsSpans, holdsCalls := map[string]bool{}, map[string]bool{} // by the id of the span
	for _, p := range g.pieces {
		if p.parent != "" {
			holdsSpans[p.parent] = true
			holdsCalls[p.parent] = holdsCalls[p.parent] || p.form != toolRun && p.hasCalls()
		}
	}
	for _, p := range g.pieces {
		u := p.untyped
		if u == nil || holdsCalls[p.id] {
			continue
		}
		switch {
		case u.isKnown, slices.ContainsFunc(g.tools, func(tool llm.Tool) bool { return tool.Name() == u.name() }):
			runs = append(runs, u.run)
		case unread == "" && !showsCalls && !holdsSpans[p.id] && !u.toolsListed && g.tools == nil:
			unread = fmt.Sprintf("the span %.100q has no type, and may be a tool's; list the tools with --tools, or trace them as tools", u.name())
		}
	}
	return runs, unread
}
