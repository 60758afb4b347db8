// Package draft writes contracts to start from, out of logged calls. They state the types that were
// seen in inputs and results. Rules that held in every call are offered as comments, since only a
// person knows which of them must hold.
package draft

import (
	"slices"
	"strings"

	"github.com/toolgate/toolgate/cmd/toolgate/internal/audit"
	"github.com/toolgate/toolgate/internal/toolname"
	"github.com/toolgate/toolgate/internal/wire/rawjson"
	"github.com/toolgate/toolgate/journal"
)

// A Draft holds what has been seen of each tool. Its size does not grow with the logs.
type Draft struct {
	tools         map[string]*tool // by plain name
	conversations int
	malformed     int
}

type tool struct {
	name          string // as it was first spelled
	calls         int
	input, output shape
	// hasTextOutput means that some result was not a JSON object, array, number or boolean.
	hasTextOutput bool

	// These are by field of the input.
	sources  map[string][]source // the places in earlier results that have had each of its values
	repeated map[string]bool     // two calls of one conversation had the same value
}

// New returns an empty draft.
func New() *Draft { return &Draft{tools: map[string]*tool{}} }

// Add takes in the calls of one conversation.
func (d *Draft) Add(steps []audit.Step) {
	d.conversations++
	past := history{sources: map[string][]source{}, inputs: map[[3]string]bool{}}
	for _, step := range steps {
		if step.IsMalformed {
			d.malformed++
			continue
		}
		t, input := d.tool(step.Tool), rawjson.Value(step.Input)
		if !step.IsRepeat {
			t.calls++
			t.input.add(input, 0)
			past.compare(t, input)
		}
		if step.Status != journal.StatusNotRun {
			past.addCall(t, input)
		}
		if step.HasOutput {
			past.addResult(t, input, t.addOutput(step.Output))
		}
	}
}

func (d *Draft) tool(name string) *tool {
	t := d.tools[toolname.Plain(name)]
	if t == nil {
		t = &tool{name: name, input: shape{isInput: true}, sources: map[string][]source{}, repeated: map[string]bool{}}
		d.tools[toolname.Plain(name)] = t
	}
	return t
}

// addOutput returns the result as JSON.
func (t *tool) addOutput(result string) rawjson.Value {
	value, err := rawjson.Parse([]byte(result))
	if err != nil || value.IsString() || value.IsNull() {
		t.hasTextOutput = true
		return rawjson.Quote(nil, "", result)
	}
	t.output.add(value, 0)
	return value
}

// A source is a place in a tool's successful calls.
type source struct {
	tool *tool
	// path is "input" or "output", then the names of fields, with eachElement, eachValue and eachKey, joined by separator.
	path string
}

// The steps of a path that are not fields.
const (
	separator   = "\x00"
	eachElement = "[]"
	eachValue   = "{}"
	eachKey     = "<>"
)

// A history holds the values that one conversation has had so far.
type history struct {
	sources map[string][]source // by the value's key
	inputs  map[[3]string]bool  // tool, field and the value's key
}

// keyOf returns "" for a value that cannot be an id.
func keyOf(value rawjson.Value) string {
	const longest = 128
	switch {
	case len(value) > longest, len(value) == len(`""`) && value.IsString():
		return ""
	case value.IsString():
		return `"` + value.Text()
	case kindOf(value) == integer:
		return string(value)
	}
	return ""
}

// compare narrows what is known of where a tool's inputs come from, given one more call.
func (h history) compare(t *tool, input rawjson.Value) {
	for name, value := range input.Members() {
		f := t.input.field(string(name))
		if f == nil || value.IsNull() {
			continue
		}
		key := keyOf(value)
		if f.count == 1 {
			t.sources[f.name] = slices.Clone(h.sources[key])
		}
		t.sources[f.name] = slices.DeleteFunc(t.sources[f.name], func(s source) bool { return !slices.Contains(h.sources[key], s) })
		t.repeated[f.name] = t.repeated[f.name] || h.inputs[[3]string{t.name, f.name, key}]
	}
}

func (h history) addCall(t *tool, input rawjson.Value) {
	for name, value := range input.Members() {
		h.inputs[[3]string{t.name, string(name), keyOf(value)}] = true
	}
}

func (h history) addResult(t *tool, input, output rawjson.Value) {
	h.addValues(source{t, "output"}, output)
	for name, value := range input.Members() {
		if key := keyOf(value); key != "" {
			h.addValue(source{t, "input"}.below(string(name)), key)
		}
	}
}

func (s source) below(step string) source { return source{s.tool, s.path + separator + step} }

func (h history) addValue(at source, key string) {
	const most = 32
	if known := h.sources[key]; len(known) < most && !slices.Contains(known, at) {
		h.sources[key] = append(known, at)
	}
}

func (h history) addValues(at source, value rawjson.Value) {
	if key := keyOf(value); key != "" {
		h.addValue(at, key)
	}
	if strings.Count(at.path, separator) >= maxDepth {
		return
	}
	switch kindOf(value) {
	case list:
		inner := at.below(eachElement)
		for element := range value.Elements() {
			h.addValues(inner, element)
		}
	case dict:
		for key, member := range value.Members() {
			h.addValue(at.below(eachKey), `"`+string(key))
			h.addValues(at.below(eachValue), member)
		}
	case entity:
		for name, member := range value.Members() {
			h.addValues(at.below(string(name)), member)
		}
	}
}
