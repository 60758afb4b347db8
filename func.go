package toolgate

import (
	"context"
	"encoding/json"
	"reflect"
	"sync/atomic"

	"github.com/toolgate/toolgate/internal/feedback"
	"github.com/toolgate/toolgate/internal/schema"
	"github.com/toolgate/toolgate/llm"
)

// Func makes a tool of a Go function. The schema comes from In, with the struct tags of
// invopop/jsonschema: a field is required unless it is omitempty, and unknown fields are refused.
//
// A string result is shown to the model as it is; an [Output], [llm.Block] or [llm.Content]
// may hold images and documents; any other value is shown as JSON. [CallFrom] gives the function
// the run's context and the call's idempotency key.
//
// In more detail:
//
//   - The tag jsonschema:"required" makes any field required, and jsonschema:"nullable" lets it be
//     null. A pointer may be null unless it is optional; a slice or a map may not.
//   - A comma in a tag's value needs two backslashes before it. The tag jsonschema_description needs
//     none.
//   - A type with its own MarshalJSON takes any value, unless its zero value encodes as its fields.
//     Narrow it with a type= tag or a JSONSchema method.
//   - A type that JSON cannot be decoded into is an error, and so is a tag that would have no effect.
func Func[In, Out any](name, description string, fn func(context.Context, In) (Out, error), options ...Option) Tool {
	t := Tool{Name: name, Description: description}
	t.Schema, t.err = schema.For(reflect.TypeFor[In]())
	t.decode = func(input json.RawMessage) (*decoded, []Fault) {
		in, faults := decodeAs[In](input)
		return &decoded{value: in}, faults
	}
	if fn != nil {
		t.Handler = func(ctx context.Context, call *Call) (Output, error) {
			in, ok := call.decoded.take().(In)
			if !ok {
				var faults []Fault
				in, faults = decodeAs[In](call.Input)
				if len(faults) > 0 {
					return Output{}, NoEffect(feedback.Faults(faults))
				}
			}
			out, err := fn(ctx, in)
			if err != nil {
				return Output{}, err
			}
			return outputOf(out)
		}
	}
	return t.With(options...)
}

// A decoder turns input into a handler's Go type. The gate calls it before it admits a call,
// since input that does not fit the type is a refusal like any other.
type decoder func(json.RawMessage) (*decoded, []Fault)

type decoded struct {
	value any
	taken atomic.Bool
}

// take returns the value once: a retry decodes afresh, in case the first attempt changed it.
func (d *decoded) take() any {
	if d == nil || d.taken.Swap(true) {
		return nil
	}
	return d.value
}

func decodeAs[T any](data json.RawMessage) (T, []Fault) {
	var value T
	faults := schema.Decode(data, &value)
	return value, schemaFaults(faults)
}

func schemaFaults(found []schema.Fault) []Fault {
	var faults []Fault
	for _, f := range found {
		faults = append(faults, Fault{Rule: f.Rule, Path: f.Path, Message: f.Message})
	}
	return faults
}

func outputOf(value any) (Output, error) {
	switch v := value.(type) {
	case string:
		return Output{Text: v}, nil
	case Output:
		return v, nil
	case llm.Block:
		return Output{Media: llm.Content{v}}, nil
	case []llm.Block:
		return Output{Media: v}, nil
	case llm.Content:
		return Output{Media: v}, nil
	}
	text, err := schema.Encode(value)
	if err != nil {
		return Output{}, InvalidResult(Fault{Rule: "result", Message: "the result cannot be encoded as JSON: " + err.Error()})
	}
	return Output{Text: text}, nil
}
