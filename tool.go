package toolgate

import (
	"encoding/json"
	"slices"
	"time"

	"github.com/toolgate/toolgate/spend"
)

// Defaults for a [Tool].
const (
	DefaultTimeout   = 60 * time.Second
	DefaultMaxResult = 64 << 10
)

// A Tool is something that a model may call. Make one with [Func], or fill in the first four
// fields. [NewAgent] and [NewGate] report what is wrong with a definition.
type Tool struct {
	Name        string
	Description string
	// Schema is the JSON Schema of the input, draft 2020-12 or draft-07. It is enforced as
	// written; the model is sent a copy adapted to what the API accepts.
	Schema  json.RawMessage
	Handler Handler

	Effect Effect // "" means Write
	// Parallel lets a tool that is not a read overlap the other calls of its turn.
	Parallel bool
	// Timeout bounds a call, retries included; 0 means DefaultTimeout.
	Timeout time.Duration
	// MaxResult is how many bytes of text the model is shown; 0 means DefaultMaxResult.
	MaxResult int
	// Repair decodes a number, boolean, array or object that arrived as a JSON string where the
	// schema allows no string. The outcome is validated, and the repair recorded.
	Repair bool
	// Strict asks the API to constrain the model's input to the schema, as far as it can.
	Strict bool
	// Price is charged to the run's budgets for each call that takes effect, or may have.
	Price spend.USD

	// Defaults, if set, fills in absent fields before the input is validated.
	Defaults func(input json.RawMessage) json.RawMessage
	// Checks are the tool's contracts. All must pass.
	Checks []Check
	// Trusted names the results that [Call.Origin] trusts; see [WithOrigin].
	Trusted []string
	// Approval, if set, reports whether a valid call must wait for someone's decision.
	Approval func(*Call) bool
	// ApprovalCondition says in words when Approval holds, such as "amount > 100". The approver is shown it.
	ApprovalCondition string
	// Middleware wraps Handler, outermost first. It sees only calls that the gate admitted.
	Middleware []Middleware

	// Secrets are values that the tool uses. They are masked in every result and error of the
	// run before the model or the journal sees them.
	Secrets []string
	// Fields are further members of the definition, such as "defer_loading" and "allowed_callers",
	// which the gate enforces too. With a "type", the tool is one that the API defines: Schema is
	// then optional, and enforced but not sent.
	Fields map[string]json.RawMessage

	decode decoder      // set by Func
	inner  *Gate        // set for an agent that serves as a tool
	prices spend.Prices // that agent's
	store  Store        // that agent's, if it has caps that need one
	err    error        // what Func found wrong
}

// An Option sets fields of a [Tool].
type Option func(*Tool)

// With returns a copy of the tool with the options applied.
func (t Tool) With(options ...Option) Tool {
	// Clipped, so that an option's append cannot write into the original's arrays.
	t.Checks, t.Middleware, t.Secrets = slices.Clip(t.Checks), slices.Clip(t.Middleware), slices.Clip(t.Secrets)
	for _, option := range options {
		option(&t)
	}
	return t
}

// ReadOnly declares that the tool changes nothing. See [Read].
func ReadOnly() Option { return func(t *Tool) { t.Effect = Read } }

// SafeToRepeat declares that running a call twice is the same as running it once. See [Idempotent].
func SafeToRepeat() Option { return func(t *Tool) { t.Effect = Idempotent } }

// Parallel sets [Tool.Parallel].
func Parallel() Option { return func(t *Tool) { t.Parallel = true } }

// Timeout sets [Tool.Timeout].
func Timeout(d time.Duration) Option { return func(t *Tool) { t.Timeout = d } }

// Repair sets [Tool.Repair].
func Repair() Option { return func(t *Tool) { t.Repair = true } }

// Strict sets [Tool.Strict].
func Strict() Option { return func(t *Tool) { t.Strict = true } }

// Price sets [Tool.Price].
func Price(perCall spend.USD) Option { return func(t *Tool) { t.Price = perCall } }

// Use wraps the tool's handler in middleware, outermost first.
func Use(middleware ...Middleware) Option {
	return func(t *Tool) { t.Middleware = append(t.Middleware, middleware...) }
}

// NeedsApproval makes every valid call wait for someone's decision.
func NeedsApproval() Option {
	return func(t *Tool) { t.Approval, t.ApprovalCondition = func(*Call) bool { return true }, "" }
}

// NeedsApprovalIf makes a valid call wait for someone's decision when the condition holds,
// or when its input does not fit In.
func NeedsApprovalIf[In any](condition func(In) bool) Option {
	return func(t *Tool) {
		t.ApprovalCondition = "" // it described the condition that this one replaces
		t.Approval = func(call *Call) bool {
			in, faults := decodeAs[In](call.Input)
			return len(faults) > 0 || condition(in)
		}
	}
}
