// Package recall joins a request to what the gateway remembers of its run: the calls that it
// admitted, and the turns and thinking that the client does not send back.
package recall

import (
	"cmp"
	"context"
	"crypto/rand"
	"slices"
	"strconv"
	"time"

	"github.com/toolgate/toolgate/internal/wire/rawjson"
	"github.com/toolgate/toolgate/llm"
)

// A Request is a conversation as a client sent it.
type Request struct {
	*llm.Request
	Owner   string
	Run     string // the client's name for the run, if it gave one
	Context string // what tells this customer's conversation from an identical one
	// Legacy says that the client is given no call ids, so those in Messages are made up.
	Legacy bool
	// DropsThinking says that the client is not given thinking.
	DropsThinking bool
}

// A Run is one request's view of its run. It is not safe for concurrent use.
type Run struct {
	ID string

	request   Request
	memory    *Memory
	seq       int64 // the last delivery of ID that was read
	turns     []turn
	records   records
	replay    *replay
	prefixes  []string // by message
	elsewhere bool     // a turn of the conversation hid others, under another key
}

// A turn is an assistant message of the request.
type turn struct {
	index int
	parts []part // one for each call, or one for a turn that has none and is known by its content
}

// A part is something of a turn that the gateway may have delivered.
type part struct {
	call   llm.Block // nil if the part is its content
	anchor string    // empty if it has none, or none yet
	record *record   // nil if there is none
}

// Open finds the run that a request belongs to, or else begins one.
func (m *Memory) Open(ctx context.Context, request Request) (*Run, error) {
	r := &Run{request: request, memory: m}
	if err := r.find(ctx, r.findTurns()); err != nil {
		return nil, err
	}
	if r.ID == "" { // in order of time, which keeps the store's index compact
		r.ID = "gw_" + strconv.FormatInt(time.Now().UnixMilli(), 36) + rand.Text()[:16]
	}
	return r, r.match(ctx)
}

func (r *Run) find(ctx context.Context, anchors []string) (err error) {
	var runs []string
	if r.request.Run != "" {
		runs = []string{r.request.Owner + ":" + r.request.Run}
	} else if last := len(anchors) - 1; last >= 0 { // nearly always, the latest call is ours and its run has all the others
		if runs, err = r.memory.runOfLatest(ctx, r.request.Owner, anchors[last]); err != nil {
			return err
		}
		anchors = anchors[:last]
	}
	if err := r.read(ctx, runs...); err != nil {
		return err
	}
	unknown := r.records.lacking(anchors)
	if runs, err = r.memory.runsOfOlder(ctx, r.request.Owner, unknown); err != nil {
		return err
	}
	return r.read(ctx, slices.DeleteFunc(runs, func(run string) bool { return run == r.ID })...)
}

// findTurns returns the anchors by which the run may be known. A conversation that has call ids
// is known by those, which spares it being hashed.
func (r *Run) findTurns() (anchors []string) {
	usual := len(r.request.Messages) / 2
	r.turns, anchors = make([]turn, 0, usual), make([]string, 0, usual)
	parts := make([]part, 0, usual) // the turns share an allocation
	for i, message := range r.request.Messages {
		if message.Role != llm.Assistant {
			continue
		}
		for _, block := range message.Content {
			if block.Type() != "tool_use" {
				continue
			}
			p := part{call: block}
			if !r.request.Legacy {
				p.anchor = idAnchor(idOf(block))
				anchors = append(anchors, p.anchor)
			}
			parts = append(parts, p)
		}
		r.turns, parts = append(r.turns, turn{i, slices.Clip(parts)}), parts[len(parts):]
	}
	if len(anchors) == 0 && len(r.request.Tools) > 0 {
		return r.anchorTheRest()
	}
	return anchors
}

func (r *Run) anchorTheRest() (anchors []string) {
	for i := range r.turns {
		t := &r.turns[i]
		if len(t.parts) == 0 {
			t.parts = []part{{}}
		}
		if first := &t.parts[0]; first.anchor == "" {
			first.anchor = r.contentAnchor(t.index, r.request.Messages[t.index].Content)
			anchors = append(anchors, first.anchor)
		}
	}
	return anchors
}

// read adds the runs' new deliveries. The first run to be read is the one that this request joins.
func (r *Run) read(ctx context.Context, runs ...string) error {
	for _, run := range runs {
		deliveries, err := r.memory.read(ctx, run)
		if err != nil {
			return err
		}
		if r.ID = cmp.Or(r.ID, run); run == r.ID {
			for len(deliveries) > 0 && deliveries[0].Seq <= r.seq {
				deliveries = deliveries[1:]
			}
			r.seq = max(r.seq, lastSeq(deliveries))
		}
		r.records.add(deliveries)
	}
	return nil
}

// match pairs the request's turns with the records of them.
func (r *Run) match(ctx context.Context) (err error) {
	if slices.ContainsFunc(r.records.all, func(rec *record) bool { return isContentAnchor(rec.Anchor) }) {
		r.anchorTheRest()
	}
	var unknown []string
	thinks := HasThinking(r.request.Messages)
	for _, t := range r.turns {
		for i := range t.parts {
			p := &t.parts[i]
			if p.anchor == "" {
				continue
			}
			if p.record = r.records.claim(p.anchor); p.record == nil && r.request.Legacy && p.call != nil {
				p.record = claimFirst(r.records.all, new(readCall(p.call))) // its anchor changes when the client trims
			}
			if p.record == nil && thinks {
				unknown = append(unknown, p.anchor)
			}
		}
	}
	if len(unknown) > 0 {
		r.elsewhere, err = r.memory.store.Hid(ctx, unknown)
	}
	return err
}

// readCall is [llm.Block.ToolUse] in one pass and without copies, since each request brings all of
// its conversation's calls again.
func readCall(block llm.Block) llm.ToolUse {
	var id, tool, input rawjson.Value
	for name, value := range rawjson.Value(block).Members() {
		switch {
		case id == nil && string(name) == "id":
			id = value
		case tool == nil && string(name) == "name":
			tool = value
		case input == nil && string(name) == "input":
			input = value
		}
	}
	return llm.ToolUse{ID: id.Text(), Name: tool.Text(), Input: []byte(input)}
}

func idOf(call llm.Block) string { return rawjson.Value(call).Get("id").Text() }
