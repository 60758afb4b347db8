// Package recall joins a request to what the gateway remembers of its run: the calls that it
// admitted, and the turns and thinking that the client does not send back.
package recall

import (
	"bytes"
	"context"
	"crypto/rand"
	"slices"
	"strconv"
	"time"

	"github.com/toolgate/toolgate/internal/wire/rawjson"
	"github.com/toolgate/toolgate/llm"
	"github.com/toolgate/toolgate/store"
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
	store     *store.Deliveries
	seq       int64 // the last delivery of ID that was read
	turns     []turn
	records   []*record
	byAnchor  map[string][]*record
	prefixes  map[int]string
	elsewhere bool // a turn of the conversation hid others, under another key
}

// A turn is an assistant message of the request.
type turn struct {
	index   int
	calls   []llm.ToolUse
	anchors []string  // one for each call, or one for a turn that has none, or none yet
	records []*record // by anchor; nil where there is none
}

// A record is a delivery that has been read.
type record struct {
	store.Delivery
	place int  // in Run.records
	seen  bool // the request has it
}

func (r *record) use() (use llm.ToolUse, isCall bool) {
	for name, value := range rawjson.Value(r.Data).Members() {
		switch string(name) {
		case "tool":
			use.Name = value.Text()
		case "input":
			use.ID, use.Input = r.Anchor, []byte(value)
			return use, true
		}
	}
	return use, false
}

// Open finds the run that a request belongs to, or else begins one.
func Open(ctx context.Context, deliveries *store.Deliveries, request Request) (*Run, error) {
	r := &Run{request: request, store: deliveries}
	anchors := r.findTurns()
	var err error
	if request.Run != "" {
		err = r.read(ctx, request.Owner+":"+request.Run)
	} else if len(anchors) > 0 { // nearly always, the latest call is ours and its run has all the others
		err = r.follow(ctx, anchors[len(anchors)-1:])
		anchors = anchors[:len(anchors)-1]
	}
	unknown := slices.DeleteFunc(anchors, func(anchor string) bool { return r.byAnchor[anchor] != nil })
	if err == nil && len(unknown) > 0 {
		err = r.follow(ctx, unknown)
	}
	if err != nil {
		return nil, err
	}
	if r.ID == "" { // in order of time, which keeps the store's index compact
		r.ID = "gw_" + strconv.FormatInt(time.Now().UnixMilli(), 36) + rand.Text()[:16]
	}
	return r, r.match(ctx)
}

// findTurns returns the anchors by which the run may be known. A conversation that has call ids
// is known by those, which spares it being hashed.
func (r *Run) findTurns() (anchors []string) {
	usual := len(r.request.Messages) / 2
	r.turns, anchors = make([]turn, 0, usual), make([]string, 0, usual)
	for i, message := range r.request.Messages {
		if message.Role != llm.Assistant {
			continue
		}
		t := turn{index: i}
		for _, block := range message.Content {
			use, isCall := readCall(block)
			if !isCall {
				continue
			}
			if t.calls = append(t.calls, use); !r.request.Legacy {
				t.anchors = append(t.anchors, idAnchor(use.ID))
			}
		}
		r.turns, anchors = append(r.turns, t), append(anchors, t.anchors...)
	}
	if len(anchors) == 0 && len(r.request.Tools) > 0 {
		return r.anchorTheRest()
	}
	return anchors
}

func (r *Run) anchorTheRest() (anchors []string) {
	for i := range r.turns {
		if t := &r.turns[i]; t.anchors == nil {
			t.anchors = []string{r.contentAnchor(t.index, r.request.Messages[t.index].Content)}
			anchors = append(anchors, t.anchors[0])
		}
	}
	return anchors
}

func (r *Run) follow(ctx context.Context, anchors []string) error {
	runs, err := r.store.Runs(ctx, r.request.Owner, anchors)
	for _, run := range runs {
		if err == nil && run != r.ID {
			err = r.read(ctx, run)
		}
	}
	return err
}

// read adds a run's new deliveries. The first run to be read is the one that this request joins.
func (r *Run) read(ctx context.Context, run string) error {
	if r.ID == "" {
		r.ID = run
	}
	var after int64
	if run == r.ID {
		after = r.seq
	}
	deliveries, err := r.store.Read(ctx, run, after)
	if r.byAnchor == nil {
		r.byAnchor = make(map[string][]*record, len(deliveries))
	}
	for _, d := range deliveries {
		rec := &record{Delivery: d, place: len(r.records)}
		r.records, r.byAnchor[d.Anchor] = append(r.records, rec), append(r.byAnchor[d.Anchor], rec)
		if run == r.ID {
			r.seq = d.Seq
		}
	}
	return err
}

// match pairs the request's turns with the records of them.
func (r *Run) match(ctx context.Context) (err error) {
	if slices.ContainsFunc(r.records, func(rec *record) bool { return isContentAnchor(rec.Anchor) }) {
		r.anchorTheRest()
	}
	unknown := make([]string, 0, len(r.turns))
	for i := range r.turns {
		t := &r.turns[i]
		for _, anchor := range t.anchors {
			rec := claim(r.byAnchor[anchor], nil)
			if rec == nil && r.request.Legacy && len(t.calls) > 0 { // its anchor changes when the client trims
				rec = claim(r.records, &t.calls[0])
			}
			if t.records = append(t.records, rec); rec == nil {
				unknown = append(unknown, anchor)
			}
		}
	}
	if len(unknown) > 0 && HasThinking(r.request.Messages) {
		r.elsewhere, err = r.store.Hid(ctx, unknown)
	}
	return err
}

// claim returns the first of the records that the request has not shown yet, and that is of the given call, if any.
func claim(records []*record, like *llm.ToolUse) *record {
	for _, rec := range records {
		if rec.seen {
			continue
		}
		if like != nil {
			if use, _ := rec.use(); use.Name != like.Name || !bytes.Equal(use.Input, like.Input) {
				continue
			}
		}
		rec.seen = true
		return rec
	}
	return nil
}

// readCall is [llm.Block.ToolUse] in one pass and without copies, since each request brings all of
// its conversation's calls again.
func readCall(block llm.Block) (use llm.ToolUse, isCall bool) {
	if block.Type() != "tool_use" {
		return use, false
	}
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
	return llm.ToolUse{ID: id.Text(), Name: tool.Text(), Input: []byte(input)}, true
}

func idOf(call llm.Block) string { return rawjson.Value(call).Get("id").Text() }
