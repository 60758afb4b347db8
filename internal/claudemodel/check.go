package claudemodel

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/toolgate/toolgate/internal/wire/rawjson"
	"github.com/toolgate/toolgate/llm"
)

// A Fault is a setting that a model would answer with status 400.
type Fault struct {
	Model  string
	Member string // the top-level member of the request
	Reason string // continues a sentence that starts with the model's name
}

func (f *Fault) Error() string { return "the model " + f.Model + " " + f.Reason }

// Check returns a [*Fault] for each setting of req that the model refuses, joined. It does not read
// the messages. A model that is not in the table passes, since only the API knows its rules.
// So does a retired one, for which the useful error is that it is retired.
func Check(id string, req *llm.Request) error {
	model, known := Lookup(id)
	if !known || model.Retired {
		return nil
	}
	c := checker{id: id, model: model, req: req}
	c.checkThinking()
	c.checkSampling()
	c.checkToolChoice()
	c.checkFeatures()
	return errors.Join(c.faults...)
}

type checker struct {
	id     string
	model  Model
	req    *llm.Request
	faults []error
}

func (c *checker) refuse(member, format string, args ...any) {
	c.faults = append(c.faults, &Fault{Model: c.id, Member: member, Reason: fmt.Sprintf(format, args...)})
}

func (c *checker) field(name string) rawjson.Value { return rawjson.Value(c.req.Fields[name]) }

func (c *checker) thinking() string { return c.field("thinking").Get("type").Text() }

func (c *checker) checkThinking() {
	effort := c.field("output_config").Get("effort").Text()
	switch {
	case effort == "" || slices.Contains(c.model.Efforts, effort):
	case len(c.model.Efforts) == 0:
		c.refuse("output_config", "takes no output_config.effort; remove it")
	default:
		c.refuse("output_config", "does not take the effort %q; it takes %s", effort, strings.Join(c.model.Efforts, ", "))
	}

	kind := c.thinking()
	budget, _ := c.field("thinking").Get("budget_tokens").Count()
	switch {
	case c.field("thinking").IsNull():
	case !c.model.TakesThinking(kind, ""):
		c.refuse("thinking", "%s", c.explainThinking(kind))
	case !c.model.TakesThinking(kind, effort):
		c.refuse("thinking", "does not take thinking of type %q at the effort %s; lower the effort to high, or remove thinking", kind, effort)
	case kind == ThinkingBudget && (budget < MinThinkingBudget || budget >= int64(c.req.MaxTokens)):
		c.refuse("thinking", "needs a thinking budget of at least %d tokens and below the limit of %d for a reply, not %d", MinThinkingBudget, c.req.MaxTokens, budget)
	}
}

// explainThinking says what to do about a thinking.type that the model does not take.
func (c *checker) explainThinking(kind string) string {
	adaptive := c.model.TakesThinking(ThinkingAdaptive, "")
	switch {
	case kind == ThinkingDisabled:
		return "cannot have thinking turned off; remove the setting, and lower output_config.effort for less thinking"
	case kind == ThinkingBudget && adaptive:
		return "takes no fixed budget of thinking tokens; let the model decide, and steer it with output_config.effort"
	case kind == ThinkingAdaptive && c.model.TakesThinking(ThinkingBudget, ""):
		return "has no adaptive thinking; give thinking a budget of tokens, such as 2048"
	}
	return fmt.Sprintf("does not take thinking of type %q; it takes %s", kind, strings.Join(c.model.Thinking, ", "))
}

func (c *checker) checkSampling() {
	thinks := c.thinking() == ThinkingBudget || c.thinking() == ThinkingAdaptive
	for _, name := range SamplingMembers {
		value := c.field(name)
		switch {
		case value == nil:
		case !c.model.Sampling:
			c.refuse(name, "does not take %s; remove it", name)
		case thinks && !SamplingSuitsThinking(name, value):
			c.refuse(name, "does not take %s %s while thinking is on; remove one of the two", name, value)
		case name == "top_p" && c.field("temperature") != nil:
			c.refuse(name, "takes temperature or top_p, but not both")
		}
	}
}

func (c *checker) checkToolChoice() {
	switch kind := c.field("tool_choice").Get("type").Text(); {
	case c.field("tool_choice").IsNull() || kind == "auto" || kind == "none":
	case kind != "any" && kind != "tool":
		c.refuse("tool_choice", "takes a tool_choice that is an object whose type is auto, any, tool or none")
	case !c.model.ForcedToolChoice:
		c.refuse("tool_choice", "does not take a forced tool_choice (type %q); remove it, and ask for the call in the prompt", kind)
	case !c.model.TakesForcedChoice(c.thinking()):
		c.refuse("tool_choice", "does not take a forced tool_choice (type %q) beside a thinking budget; remove one of the two", kind)
	}
}

func (c *checker) checkFeatures() {
	if int64(c.req.MaxTokens) > c.model.MaxOutput {
		c.refuse("max_tokens", "writes at most %d tokens in a reply, and max_tokens is %d", c.model.MaxOutput, c.req.MaxTokens)
	}
	for edit := range c.field("context_management").Get("edits").Elements() {
		if strings.HasPrefix(edit.Get("type").Text(), "compact_") && !c.model.Compaction {
			c.refuse("context_management", "has no compaction; remove the setting")
		}
	}
	if !c.field("inference_geo").IsNull() && !c.model.InferenceGeo {
		c.refuse("inference_geo", "does not take inference_geo; choose a model from Claude 4.6 on")
	}
}

// SamplingSuitsThinking reports whether a model that takes sampling members accepts this value of one while it thinks.
func SamplingSuitsThinking(member string, value []byte) bool {
	number, err := strconv.ParseFloat(string(value), 64)
	return err == nil && (member == "temperature" && number == 1 || member == "top_p" && number >= 0.95)
}
