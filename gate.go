package toolgate

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/internal/redact"
	"github.com/toolgate/toolgate/internal/schema"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/llm"
	"github.com/toolgate/toolgate/spend"
)

// A Gate stands between a model and its tools. Every call is decoded, checked against its schema
// and contracts, approved if need be and recorded before its handler runs, and its result is
// checked after. A Gate is safe for concurrent use; [Gate.Open] starts one conversation's calls.
type Gate struct {
	checker      Checker
	definitions  []llm.Tool
	secrets      redact.Secrets
	readsHistory bool
	readsOrigin  bool
	indexes      []journal.Index // that its rules read, and those of its sub-agents
	needStore    []*checkedTool  // sub-agents with lasting caps
	prices       spend.Prices    // of sub-agents, for a Session, which has none of its own
	abandoned    *abandonedHandlers
}

// NewGate compiles the tools, and reports every bad definition.
func NewGate(tools ...Tool) (*Gate, error) {
	return (&Gate{abandoned: &abandonedHandlers{}}).with(tools)
}

// Successor returns a gate with other tools, to take g's place. It knows of the handlers that g gave
// up on and that still run, so a run's next write waits for them as it would have with g.
func (g *Gate) Successor(tools ...Tool) (*Gate, error) {
	return (&Gate{abandoned: g.abandoned}).with(tools)
}

// Definitions returns what the model must be sent about the tools, the same bytes every time.
func (g *Gate) Definitions() []llm.Tool { return slices.Clone(g.definitions) }

// with returns a gate that has further tools.
func (g *Gate) with(tools []Tool) (*Gate, error) {
	wider := *g
	wider.definitions = slices.Clip(g.definitions)
	added, err := wider.checker.add(tools)
	errs := []error{err}
	var secrets []string
	for _, t := range added {
		definition, faults := t.define()
		for _, fault := range faults {
			errs = append(errs, fmt.Errorf("tool %q: %w", t.Name, fault))
		}
		if len(faults) > 0 {
			continue
		}
		t.Timeout, t.MaxResult = cmp.Or(t.Timeout, DefaultTimeout), cmp.Or(t.MaxResult, DefaultMaxResult)
		t.handler = t.enter
		for _, wrap := range slices.Backward(t.Middleware) {
			t.handler = wrap(t.Tool, t.handler)
		}
		wider.definitions = append(wider.definitions, definition)
		wider.readsHistory = wider.readsHistory || t.readsHistory || t.inner != nil && t.inner.readsHistory
		wider.indexes = slices.Concat(wider.indexes, t.Indexes())
		wider.readsOrigin = wider.readsOrigin || t.readsOrigin || t.inner != nil && t.inner.readsOrigin
		secrets = append(secrets, t.Secrets...)
		if t.store != nil {
			wider.needStore = append(slices.Clip(wider.needStore), t)
		}
		if t.inner != nil {
			wider.needStore = slices.Concat(wider.needStore, t.inner.needStore)
			wider.prices = overlaid(wider.prices, t.prices)
		}
	}
	if err := errors.Join(errs...); err != nil {
		return nil, err
	}
	wider.secrets = g.secrets.With(secrets...)
	return &wider, nil
}

// define returns the tool's definition for the API, and all that stops it from being offered and run.
func (t *checkedTool) define() (llm.Tool, []error) {
	var faults []error
	demand := func(ok bool, format string, args ...any) {
		if !ok {
			faults = append(faults, fmt.Errorf(format, args...))
		}
	}
	demand(validToolName(t.Name), "a name must be 1 to 128 of the characters a-z, A-Z, 0-9, _ and -")
	demand(t.Handler != nil, "it has no handler")
	demand(t.Effect == Read || t.Effect == Idempotent || t.Effect == Write, "the effect is %q; it must be read, idempotent or write", t.Effect)
	demand(t.Timeout >= 0 && t.MaxResult >= 0 && t.Price >= 0, "Timeout, MaxResult and Price cannot be negative")
	demand(t.Timeout == 0 || !t.IsAgent(), "an agent takes no timeout, since it may wait for approval; set one on each tool that it uses")
	for _, key := range slices.Sorted(maps.Keys(t.Fields)) {
		demand(json.Valid(t.Fields[key]), "Fields[%q] is not valid JSON", key)
		demand(!slices.Contains([]string{"name", "description", "input_schema", "strict"}, key), "Fields cannot set %q; the Tool has a field for it", key)
	}
	if kind := t.Fields["type"]; kind != nil && string(kind) != `"custom"` {
		return llm.NewTool(t.Name, "", nil, t.Fields), faults
	}
	if t.schema == nil {
		return nil, append(faults, errors.New(`it has no input schema; for a tool without input, use {"type":"object"}`))
	}
	sent, err := t.schema.ForAPI(t.Strict)
	demand(err == nil, "%w", err)
	if allowsCode(t.Fields[allowedCallers]) {
		demand(!t.Strict, "the API does not let code call a strict tool")
		demand(!schema.IsRecursive(sent), "the API does not let code call a tool whose schema refers to itself")
	}
	fields := t.Fields
	if t.Strict {
		fields = map[string]json.RawMessage{"strict": json.RawMessage("true")}
		maps.Copy(fields, t.Fields)
	}
	return llm.NewTool(t.Name, t.Description, sent, fields), faults
}

func validToolName(name string) bool {
	const allowed = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-"
	return name != "" && len(name) <= 128 && strings.Trim(name, allowed) == ""
}
