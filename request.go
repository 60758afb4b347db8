package toolgate

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/tidwall/gjson"

	"github.com/toolgate/toolgate/internal/schema"
	"github.com/toolgate/toolgate/internal/wire"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/llm"
)

// A template is the part of an agent's requests that never changes, encoded once.
type template struct {
	llm.Request
	digest string // of what thinking signatures and token counts depend on
}

func newTemplate(config *Config, gate *Gate) (*template, error) {
	t := &template{Request: llm.Request{MaxTokens: config.MaxTokens, Tools: gate.Definitions(),
		Fields: map[string]json.RawMessage{}, Betas: slices.Clone(config.Betas)}}
	if !llm.IsBlank(config.System) {
		t.System = llm.Content{llm.Text(config.System)}
	}
	err := errors.Join(t.addServerTools(config.ServerTools), t.addFields(config), t.checkCodeCallers())

	// The last reply's count of tokens says nothing once another model may have made it, or the
	// API stops trimming the context.
	setup := slices.Clone([]byte(t.Fields["context_management"]))
	for _, model := range append([]llm.Model{config.Model}, config.Fallbacks...) {
		if model != nil {
			setup = append(setup, model.Name()...)
		}
	}
	sum := sha256.Sum256(llm.AppendArray(llm.AppendArray(setup, t.System), t.Tools))
	t.digest = hex.EncodeToString(sum[:12])
	if err == nil && len(t.Tools) > 0 && !config.NoCache {
		t.markForCache()
	}
	return t, err
}

func (t *template) addServerTools(tools []llm.Tool) error {
	var errs []error
	for i, tool := range tools {
		if kind := gjson.GetBytes(tool, "type").Str; !json.Valid(tool) || kind == "" || kind == "custom" {
			errs = append(errs, fmt.Errorf(`server tool %d must be a JSON object with the "type" of a tool that the API runs`, i+1))
		} else if name := tool.Name(); name != "" && slices.ContainsFunc(t.Tools, func(other llm.Tool) bool { return other.Name() == name }) {
			errs = append(errs, fmt.Errorf("server tool %q: another tool has the same name", name))
		}
		t.Tools = append(t.Tools, tool)
	}
	return errors.Join(errs...)
}

func (t *template) addFields(config *Config) error {
	var errs []error
	if thinking := config.Thinking; thinking != nil && thinking.Budget == 0 {
		t.Fields["thinking"] = json.RawMessage(`{"type":"adaptive"}`)
	} else if thinking != nil {
		t.Fields["thinking"] = fmt.Appendf(nil, `{"type":"enabled","budget_tokens":%d}`, thinking.Budget)
		if thinking.Budget < 1024 || thinking.Budget >= config.MaxTokens {
			errs = append(errs, fmt.Errorf("the thinking budget is %d; it must be at least 1024 and below the limit of %d tokens for a reply", thinking.Budget, config.MaxTokens))
		}
	}
	if config.Compact != 0 {
		t.Fields["context_management"] = fmt.Appendf(nil, `{"edits":[{"type":"compact_20260112","trigger":{"type":"input_tokens","value":%d}}]}`, config.Compact)
		t.Betas = append(t.Betas, "compact-2026-01-12")
		if config.Compact < 50_000 {
			errs = append(errs, fmt.Errorf("compaction is set to start at %d tokens; the API needs at least 50000", config.Compact))
		}
	}
	ours := []string{"model", "messages", "system", "tools", "max_tokens", "stream", "thread"}
	for _, key := range slices.Sorted(maps.Keys(config.Fields)) {
		value, err := schema.Encode(config.Fields[key])
		if t.Fields[key] != nil || slices.Contains(ours, key) {
			err = errors.New("toolgate sets it from other settings")
		}
		if err != nil {
			errs = append(errs, fmt.Errorf("request field %q: %w", key, err))
		}
		t.Fields[key] = json.RawMessage(value)
	}
	return errors.Join(errs...)
}

// markForCache asks the API to cache each request whole, for the run's next turn, and the tools
// and system prompt apart, for other runs. A user who placed markers on tools is left to it.
func (t *template) markForCache() {
	if slices.ContainsFunc(t.Tools, func(tool llm.Tool) bool { return gjson.GetBytes(tool, "cache_control").Exists() }) {
		return
	}
	if t.Fields[wire.MarkerMember] == nil {
		t.Fields[wire.MarkerMember] = json.RawMessage(wire.DefaultMarker)
	}
	if marker := t.Fields[wire.MarkerMember]; len(t.System) > 0 {
		t.System = wire.MarkLast(t.System, marker)
	} else {
		t.Tools = wire.MarkLast(t.Tools, marker)
	}
}

// fill returns the request for a thread's next turn.
func (t *template) fill(thread *journal.Thread) *llm.Request {
	req := t.Request
	req.Messages = thread.Messages
	if thread.Container != "" && req.Fields["container"] == nil && (thread.Expires.IsZero() || time.Now().Before(thread.Expires)) {
		req.Fields = maps.Clone(req.Fields)
		req.Fields["container"], _ = json.Marshal(thread.Container)
	}
	return &req
}
