package toolgate

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"reflect"
	"strings"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

	"github.com/toolgate/toolgate/internal/feedback"
	"github.com/toolgate/toolgate/internal/schema"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/llm"
)

// ErrNoAnswer means that a run gave no answer of the type that was asked for: it stopped first,
// or every try was wrong. The [Result] says which, and the run can be resumed.
var ErrNoAnswer = errors.New("the model gave no valid answer")

// answerTries counts the first answer and those after a correction.
const answerTries = 3

// Ask is [Agent.Run] for an answer of type T, whose schema is derived as in [Func]. The answer is
// asked for through structured outputs and validated like a tool's input. A wrong one is sent back
// with its faults, in the same run, at most twice.
//
// A T that is not an object, such as []string, is asked for as {"value": ...} and unwrapped. A schema
// that structured outputs cannot hold, such as a recursive one, is added to the prompt instead, and is
// validated all the same. If text precedes the JSON, the JSON at the end is the answer.
func Ask[T any](ctx context.Context, agent *Agent, prompt string, options ...RunOption) (T, Result, error) {
	raw, err := schema.For(reflect.TypeFor[T]())
	if err != nil || gjson.GetBytes(raw, "type").Str == "object" {
		return askFor[T](ctx, agent, raw, err, prompt, options)
	}
	// The API wants an object at the root.
	type boxed struct {
		Value T `json:"value"`
	}
	raw, err = schema.For(reflect.TypeFor[boxed]())
	box, result, err := askFor[boxed](ctx, agent, raw, err, prompt, options)
	return box.Value, result, err
}

// AskJSON is [Ask] for a JSON Schema, which must describe an object.
func (a *Agent) AskJSON(ctx context.Context, answerSchema json.RawMessage, prompt string, options ...RunOption) (json.RawMessage, Result, error) {
	return askFor[json.RawMessage](ctx, a, answerSchema, nil, prompt, options)
}

func askFor[T any](ctx context.Context, agent *Agent, raw json.RawMessage, err error, prompt string, options []RunOption) (T, Result, error) {
	var none T
	var form *answerForm
	if err == nil {
		form, err = newAnswerForm(agent, raw, newRunOptions(options).tools)
	}
	if err != nil {
		return none, Result{}, fmt.Errorf("the answer's schema: %w", err)
	}
	o := newRunOptions(options)
	if !llm.IsBlank(prompt) {
		prompt, o.ownWords = prompt+form.request, len(form.request)
	}
	for try := 1; ; try++ {
		result, err := form.agent.drive(ctx, prompt, o, nil)
		o.id, o.mode, o.attachments, o.precondition = result.Run, journal.Resume, nil, nil
		if form.request == "" && schemaRefused(err) {
			form, err = promptedForm(agent, form.schema)
			if err != nil {
				return none, result, err
			}
			o.ownWords = len(form.request)
			result, err = form.agent.drive(ctx, form.request, o, nil)
		}
		if err != nil {
			return none, result, err
		}
		if result.Stop != StopDone {
			return none, result, fmt.Errorf("%w: %s", ErrNoAnswer, result.Detail)
		}
		answer, faults := readAnswer[T](form.schema, answerText(result.Messages))
		if len(faults) == 0 {
			return answer, result, nil
		}
		if try == answerTries {
			return none, result, fmt.Errorf("%w in %d tries:\n%w", ErrNoAnswer, try, feedback.Faults(faults))
		}
		prompt = "That answer was refused:\n" + feedback.Faults(faults).Error() + "\nAnswer again, with only the JSON."
		o.ownWords = len(prompt)
	}
}

// schemaRefused reports whether the API would not take a request's structured output. Not all of
// its limits are published.
func schemaRefused(err error) bool {
	e, ok := errors.AsType[*llm.Error](err)
	return ok && e.Status == http.StatusBadRequest &&
		containsAny(e.Message, "output_config.format", "schema is too complex", "grammar is too large", "optional parameters", "union types")
}

// answerText returns the JSON at the end of the model's last turn. Text can come before it, such
// as "I will search." ahead of a server tool, and citations split it into several blocks. If there
// is no JSON, it returns all of the text.
func answerText(messages []llm.Message) string {
	var all strings.Builder
	var starts []int // of each text block in all
	first := len(messages)
	for first > 0 && messages[first-1].Role == llm.Assistant { // a paused turn has several
		first--
	}
	for _, m := range messages[first:] {
		for _, block := range m.Content {
			if block.Type() == "text" {
				starts = append(starts, all.Len())
				all.WriteString(block.Text())
			}
		}
	}
	text := strings.TrimSpace(all.String())
	for _, start := range starts {
		if rest := strings.TrimSpace(all.String()[start:]); strings.HasPrefix(rest, "{") && json.Valid([]byte(rest)) {
			return rest
		}
	}
	// Without structured outputs, a model often fences its answer although it was asked not to.
	body, fenced := strings.CutSuffix(text, "```")
	for _, opening := range []string{"```json\n", "```\n"} {
		if _, inside, found := strings.Cut(body, opening); fenced && found && json.Valid([]byte(inside)) {
			return strings.TrimSpace(inside)
		}
	}
	return text
}

func readAnswer[T any](s *schema.Schema, text string) (T, []Fault) {
	var none T
	if llm.IsBlank(text) {
		return none, []Fault{{Rule: "json", Message: "the answer is empty"}}
	}
	input := llm.SafeInput([]byte(text))
	if fault, broken := llm.InputFault(input); broken {
		return none, []Fault{{Rule: "json", Message: strings.Replace(fault, "the input", "the answer", 1)}}
	}
	checked := s.Check(input, false)
	if len(checked.Faults) > 0 {
		return none, schemaFaults(checked.Faults)
	}
	return decodeAs[T](checked.Input)
}

// An answerForm is an agent that asks for one schema.
type answerForm struct {
	agent   *Agent
	schema  *schema.Schema
	request string // added to the prompt, for a schema that structured outputs cannot hold
}

// newAnswerForm asks through structured outputs if they can hold the schema, beside the strict
// tools of the agent and of this run.
func newAnswerForm(a *Agent, raw json.RawMessage, runTools []Tool) (*answerForm, error) {
	compiled, err := schema.Compile(raw)
	if err != nil {
		return nil, err
	}
	sent, err := compiled.ForAPI(true)
	if err != nil {
		return promptedForm(a, compiled)
	}
	tools := a.request.Tools
	if gate, err := a.gate.with(runTools); err == nil && len(runTools) > 0 { // the run reports a bad tool
		tools = gate.definitions
	}
	if !withinStrictLimits(sent, tools) {
		return promptedForm(a, compiled)
	}
	output, err := sjson.SetRawBytes(a.request.Fields["output_config"], "format", fmt.Appendf(nil, `{"type":"json_schema","schema":%s}`, sent))
	if err != nil {
		return nil, err
	}
	asking := *a
	asking.config.Fields = map[string]any{}
	maps.Copy(asking.config.Fields, a.config.Fields)
	asking.config.Fields["output_config"] = json.RawMessage(output)
	asking.request, err = newTemplate(&asking.config, a.gate)
	return &answerForm{agent: &asking, schema: compiled}, err
}

// promptedForm asks for the schema in the prompt.
func promptedForm(a *Agent, compiled *schema.Schema) (*answerForm, error) {
	sent, err := compiled.ForAPI(false)
	if err != nil {
		return nil, errors.New(strings.Replace(err.Error(), "a tool's input", "the answer", 1))
	}
	return &answerForm{a, compiled, "\n\nAnswer with only a JSON object, with no code fence, that fits this JSON Schema:\n" + string(sent)}, nil
}

// The API's limits on properties, over a request's structured output and all of its strict tools.
const (
	maxOptionalProperties = 24
	maxUnionProperties    = 16
)

func withinStrictLimits(answerSchema json.RawMessage, tools []llm.Tool) bool {
	var counts propertyCounts
	counts.add(gjson.ParseBytes(answerSchema))
	for _, tool := range tools {
		if gjson.GetBytes(tool, "strict").Bool() {
			counts.add(gjson.GetBytes(tool, "input_schema"))
		}
	}
	return counts.optional <= maxOptionalProperties && counts.unions <= maxUnionProperties
}

type propertyCounts struct{ optional, unions int }

// add counts the properties, at any depth, of a schema in strict form.
func (c *propertyCounts) add(s gjson.Result) {
	keywords := s.Map()
	required := map[string]bool{}
	for _, name := range keywords["required"].Array() {
		required[name.Str] = true
	}
	for name, property := range keywords["properties"].Map() {
		if !required[name] {
			c.optional++
		}
		if property.Get("anyOf").Exists() || len(property.Get("type").Array()) > 1 {
			c.unions++
		}
		c.add(property)
	}
	for _, keyword := range []string{"anyOf", "allOf", "$defs"} {
		keywords[keyword].ForEach(func(_, part gjson.Result) bool {
			c.add(part)
			return true
		})
	}
	if items := keywords["items"]; items.IsObject() {
		c.add(items)
	}
}
