package completions

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/toolgate/toolgate/internal/claudemodel"
	"github.com/toolgate/toolgate/internal/wire/rawjson"
)

// defaultMaxTokens limits a reply when the request does not, since Claude needs a limit.
const defaultMaxTokens = 8192

// efforts are the values of reasoning_effort, lowest first.
var efforts = append([]string{"none", "minimal"}, claudemodel.Efforts...)

// thinkingBudgets stand for the efforts on models that have no adaptive thinking.
var thinkingBudgets = map[string]int{"minimal": 1024, "low": 2048, "medium": 8192, "high": 16384, "xhigh": 24576, "max": 24576}

// A tuning holds the members whose translation depends on the model.
type tuning struct {
	maxTokens int    // 0 if the client set no limit
	effort    string // reasoning_effort, or empty
	sampling  members
	// Claude's own settings, which win over reasoning_effort.
	thinking, outputConfig rawjson.Value
}

func (r *Request) readTuning(m members) (err error) {
	t := &r.tuning
	t.maxTokens, err = readMaxTokens(m)
	if err != nil {
		return err
	}
	effort := m["reasoning_effort"]
	if effort == nil {
		effort = m["reasoning"].Get("effort") // the spelling of the Responses API
	}
	t.effort = effort.Text()
	if !effort.IsNull() && !slices.Contains(efforts, t.effort) {
		return fmt.Errorf("reasoning_effort: must be one of %s", strings.Join(efforts, ", "))
	}
	for _, name := range []string{"thinking", "output_config"} {
		if m[name] != nil && !m[name].IsObject() {
			return fmt.Errorf("%s: must be an object", name)
		}
	}
	t.thinking, t.outputConfig = m["thinking"], m["output_config"]
	t.sampling = members{"temperature": m["temperature"], "top_p": m["top_p"], "top_k": m["top_k"]}
	return nil
}

// UseModel makes the request one for the Claude model that will answer it, which the answer then
// names. It translates the reasoning effort, the sampling and the limit on tokens again.
func (r *Request) UseModel(model string) {
	r.Model = model
	r.tune(model)
}

// tune sets every field that depends on the model, so it may be called again for another.
func (r *Request) tune(id string) {
	model, known := claudemodel.Lookup(id)
	t := r.tuning

	thinking := t.thinking
	if thinking == nil && t.effort != "" {
		thinking = t.thinkingFor(model)
	}
	r.setField("thinking", thinking)

	outputConfig := t.outputConfig
	if level := model.NearestEffort(t.effort); level != "" && outputConfig.Get("effort") == nil {
		outputConfig = outputConfig.With(rawjson.Member{Name: "effort", Value: encode(level)})
	}
	r.setField("output_config", outputConfig)

	budget, _ := thinking.Get("budget_tokens").Count()
	r.MaxTokens = cmp.Or(t.maxTokens, defaultMaxTokens+int(min(budget, 1<<20)))
	if known {
		r.MaxTokens = min(r.MaxTokens, int(model.MaxOutput))
	}

	// Frameworks send a temperature unasked, so it is left out, not refused, where Claude has none.
	thinks := thinking != nil && thinking.Get("type").Text() != claudemodel.ThinkingDisabled
	for _, name := range claudemodel.SamplingMembers {
		r.setField(name, nil)
		if model.Sampling && !thinks {
			r.setField(name, t.samplingValue(name))
		}
	}
}

// setField removes the field if value is nil.
func (r *Request) setField(name string, value rawjson.Value) {
	if value == nil {
		delete(r.Fields, name)
	} else {
		r.Fields[name] = json.RawMessage(value)
	}
}

// thinkingFor returns the thinking that gives the effort on this model, or nil for the model's default.
func (t tuning) thinkingFor(model claudemodel.Model) rawjson.Value {
	kinds := []string{claudemodel.ThinkingAdaptive, claudemodel.ThinkingBudget}
	if t.effort == "none" {
		kinds = []string{claudemodel.ThinkingDisabled, claudemodel.ThinkingBetweenTools}
	}
	effort := t.outputConfig.Get("effort").Text()
	i := slices.IndexFunc(kinds, func(kind string) bool { return model.TakesThinking(kind, effort) })
	if i < 0 {
		return nil
	}
	thinking := object{"type": kinds[i]}
	if kinds[i] == claudemodel.ThinkingBudget {
		budget := thinkingBudgets[t.effort]
		if t.maxTokens > 0 {
			budget = min(budget, t.maxTokens/2) // the limit covers the answer too
		}
		if budget < claudemodel.MinThinkingBudget {
			return nil
		}
		thinking["budget_tokens"] = budget
	}
	return rawjson.Value(encode(thinking))
}

// samplingValue returns a sampling member as Claude takes it, or nil.
func (t tuning) samplingValue(name string) rawjson.Value {
	value := t.sampling[name]
	number, _ := strconv.ParseFloat(string(value), 64) // the API names a value that is no number
	switch {
	case name == "temperature" && number > 1: // OpenAI's range ends at 2
		return rawjson.Value("1")
	case name == "top_p" && t.sampling["temperature"] != nil: // Claude takes only one of the two
		return nil
	}
	return value
}
