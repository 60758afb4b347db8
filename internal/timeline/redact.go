package timeline

import (
	"encoding/json"
	"iter"
	"slices"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"

	"github.com/toolgate/toolgate/internal/redact"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/llm"
)

// Learn returns the policy, knowing the values that its fields have anywhere in the records.
func Learn(policy redact.Policy, records ...journal.Record) redact.Policy {
	values := policy.Values(Texts(records))
	for i := range records {
		if masked := records[i].Masked; masked != nil {
			values = append(values, masked.Values...)
		}
	}
	return policy.WithValues(values)
}

// Texts yields each piece of the records that a user, a model or a tool wrote.
func Texts(records []journal.Record) iter.Seq[string] {
	return func(yield func(string) bool) {
		more := true
		visit := rewriter(func(text string) string {
			more = more && yield(text)
			return text
		})
		for _, record := range records {
			visit.record(record)
		}
	}
}

// Redact returns copies of the records with what the policy covers masked, in inputs, results,
// messages and errors alike. Ids, names and amounts are kept, so the copies read as the originals do.
func Redact(policy redact.Policy, records []journal.Record) []journal.Record {
	hide := rewriter(Learn(policy, records...).Text)
	masked := make([]journal.Record, len(records))
	for i, record := range records {
		masked[i] = hide.record(record)
	}
	return masked
}

// RedactRecord is [Redact] for one record of a run in progress, with what the policy has learned so far.
func RedactRecord(policy redact.Policy, record journal.Record) journal.Record {
	return rewriter(policy.Text).record(record)
}

// A rewriter is applied to each piece of a record that a user, a model or a tool wrote. It must
// turn a JSON object or array into JSON.
type rewriter func(string) string

// edit returns a changed copy of what p points to, if anything.
func edit[T any](p *T, change func(*T)) *T {
	if p == nil {
		return nil
	}
	copied := *p
	change(&copied)
	return &copied
}

func (w rewriter) record(r journal.Record) journal.Record {
	if r.Kind != journal.KindSetup {
		r.Text = w(r.Text)
	}
	r.Content = w.content(r.Content)
	r.Start = edit(r.Start, func(s *journal.Start) { s.Context = w.context(s.Context) })
	r.Attempt = edit(r.Attempt, func(a *journal.Attempt) { a.Error = w(a.Error) })
	r.Reply = edit(r.Reply, func(reply *llm.Reply) { reply.Content = w.content(reply.Content) })
	r.Call = edit(r.Call, w.call)
	r.Decision = edit(r.Decision, func(d *journal.Decision) { d.Reason = w(d.Reason) })
	r.Note = edit(r.Note, func(n *journal.Note) { n.Text, n.Data = w(n.Text), w.json(n.Data) })
	r.Result = edit(r.Result, func(result *journal.Result) {
		result.Block, result.Output, result.Faults = w.block(result.Block), w(result.Output), w.faults(result.Faults)
	})
	r.Turn = edit(r.Turn, func(turn *journal.Turn) {
		turn.Messages = slices.Clone(turn.Messages)
		for i, message := range turn.Messages {
			turn.Messages[i].Content = w.content(message.Content)
		}
	})
	r.Passage = edit(r.Passage, func(p *journal.Passage) {
		p.Content, p.Input, p.Output = w.content(p.Content), w.json(p.Input), w(p.Output)
	})
	r.Masked = edit(r.Masked, func(m *journal.Masked) { *m = journal.Masked{} })
	r.Stop = edit(r.Stop, func(s *journal.Stop) {
		s.Detail, s.Text, s.Pending = w(s.Detail), w(s.Text), slices.Clone(s.Pending)
		for i := range s.Pending {
			w.call(&s.Pending[i])
		}
	})
	return r
}

func (w rewriter) call(c *journal.Call) {
	c.Input, c.Sent, c.Faults, c.Reason = w.json(c.Input), w.json(c.Sent), w.faults(c.Faults), w(c.Reason)
}

func (w rewriter) faults(faults []journal.Fault) []journal.Fault {
	faults = slices.Clone(faults)
	for i, fault := range faults {
		faults[i].Path, faults[i].Message = w(fault.Path), w(fault.Message)
	}
	return faults
}

func (w rewriter) context(values journal.Context) (masked journal.Context) {
	// A recorded context came from JSON, so neither step fails; if one did, nothing would be shown.
	if data, err := json.Marshal(values); err == nil && len(values) > 0 {
		json.Unmarshal(w.json(data), &masked)
	}
	return masked
}

func (w rewriter) json(data []byte) []byte {
	switch value := gjson.ParseBytes(data); {
	case value.Type == gjson.String:
		quoted, _ := jsontext.AppendQuote(nil, w(value.Str))
		return quoted
	case value.Type == gjson.JSON:
		return []byte(w(value.Raw))
	}
	return data
}

func (w rewriter) content(content llm.Content) llm.Content {
	content = slices.Clone(content)
	for i, block := range content {
		content[i] = w.block(block)
	}
	return content
}

// structural are the members of a block that the API wrote, not a user, a model or a tool.
var structural = []string{"type", "id", "tool_use_id", "name", "signature", "data"}

func (w rewriter) block(block llm.Block) llm.Block {
	parsed := gjson.ParseBytes(block)
	if !parsed.IsObject() {
		return w.json(block)
	}
	out := append(make([]byte, 0, len(block)), '{')
	for key, value := range parsed.ForEach {
		if len(out) > 1 {
			out = append(out, ',')
		}
		out = append(append(out, key.Raw...), ':')
		switch {
		case slices.Contains(structural, key.Str), key.Str == "source" && value.Get("type").Str == "base64":
			out = append(out, value.Raw...)
		case key.Str == "content" && value.IsArray():
			var inner llm.Content
			for _, item := range value.Array() {
				inner = append(inner, w.block(llm.Block(item.Raw)))
			}
			out = llm.AppendArray(out, inner)
		default:
			out = append(out, w.json([]byte(value.Raw))...)
		}
	}
	return append(out, '}')
}

// RedactFaults returns masked copies of faults that are in no record.
func RedactFaults(policy redact.Policy, faults []journal.Fault) []journal.Fault {
	return rewriter(policy.Text).faults(faults)
}
