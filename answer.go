package toolgate

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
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
		form, err = newAnswerForm(agent, raw)
	}
	if err != nil {
		return none, Result{}, fmt.Errorf("the answer's schema: %w", err)
	}
	o := newRunOptions(options)
	if !llm.IsBlank(prompt) {
		prompt += form.request
	}
	for try := 1; ; try++ {
		result, err := form.agent.drive(ctx, prompt, o, nil)
		if err != nil {
			return none, result, err
		}
		if result.Stop != StopDone {
			return none, result, fmt.Errorf("%w: %s", ErrNoAnswer, result.Detail)
		}
		answer, faults := readAnswer[T](form.schema, result.Text)
		if len(faults) == 0 {
			return answer, result, nil
		}
		if try == answerTries {
			return none, result, fmt.Errorf("%w in %d tries:\n%w", ErrNoAnswer, try, feedback.Faults(faults))
		}
		prompt = "That answer was refused:\n" + feedback.Faults(faults).Error() + "\nAnswer again, with only the JSON."
		o.id, o.mode, o.attachments = result.Run, journal.Resume, nil
	}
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

func newAnswerForm(a *Agent, raw json.RawMessage) (*answerForm, error) {
	compiled, err := schema.Compile(raw)
	if err != nil {
		return nil, err
	}
	sent, err := compiled.ForAPI(true)
	if err != nil {
		if sent, err = compiled.ForAPI(false); err != nil {
			return nil, errors.New(strings.Replace(err.Error(), "a tool's input", "the answer", 1))
		}
		return &answerForm{a, compiled, "\n\nAnswer with only a JSON object, with no code fence, that fits this JSON Schema:\n" + string(sent)}, nil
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
