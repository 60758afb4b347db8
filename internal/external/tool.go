package external

import (
	"bytes"
	"slices"
	"strconv"
	"strings"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/internal/schema"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/spend"
)

// The rules under which a client's call is refused, beside those of its schema and contracts.
const (
	RuleUnusable   = "unusable"    // a contract or a setting does not fit the client's tool
	RuleRate       = "rate"        // the tool's rate limit is reached
	RuleBudget     = "budget"      // the tool's price is over a cap
	RuleToolChoice = "tool-choice" // the request demands another tool
)

// Checker returns the checker of a client's tool whose own schema is not at hand, and was passed.
func (p *Policy) Checker(tool string) *toolgate.Checker { return p.bindByName(tool).checker }

// MayWrite reports whether the calls of a tool have [journal.External.MayWrite].
func (p *Policy) MayWrite(tool string) bool { return p.bindByName(tool).mayWrite }

func (p *Policy) bindByName(tool string) *boundTool {
	return p.bind(tool, []byte(`{"type":"object"}`), true)
}

// A boundTool is one tool of a client, with all that the policy says of it.
type boundTool struct {
	checker  *toolgate.Checker // has this tool alone
	effect   journal.Effect
	mayWrite bool
	price    spend.USD
}

// bind returns the tool of that name and schema. The schema is nil if the client gave none. Clients
// send the same tools again and again, so each is compiled once, when it is first called.
func (p *Policy) bind(name string, clientSchema []byte, assumesWrites bool) *boundTool {
	key := name + "\x00" + strconv.FormatBool(assumesWrites) + string(clientSchema)
	if bound, ok := p.compiled.Get(key); ok {
		return bound
	}
	bound, size := p.compile(strings.Clone(name), bytes.Clone(clientSchema), assumesWrites)
	const overhead = 2 << 10
	p.compiled.Put(key, bound, overhead+2*len(key)+size)
	return bound
}

// compile also returns the size of the compiled schema. Whatever cannot be enforced becomes a check
// that refuses every call to this tool, and leaves the client's other tools alone.
func (p *Policy) compile(name string, clientSchema []byte, assumesWrites bool) (_ *boundTool, size int) {
	tool := toolgate.Tool{Name: name, Schema: clientSchema}
	if clientSchema != nil {
		if compiled, err := schema.Compile(clientSchema); err != nil {
			tool.Schema = nil
			tool.Checks = append(tool.Checks, Refusing("schema", "this tool cannot be used, because its schema cannot be enforced: "+err.Error()))
		} else {
			size = compiled.Size()
		}
	}
	matching := p.settingsFor(name)
	for _, settings := range matching {
		switch {
		case settings.Schema == nil:
		case tool.Schema == nil:
			tool.Schema = settings.Schema
		default:
			tool.Checks = append(tool.Checks, alsoPassing(settings.Schema))
		}
	}
	tool = p.withContract(tool)
	tool.Checks = append(tool.Checks, p.program.RuleChecks(tool)...)
	tool = withOptions(tool, matching)
	mayWrite := p.mayWrite(name, tool.Effect)
	tool.Effect = p.effectOf(name, tool.Effect, assumesWrites)
	checker, _ := toolgate.NewChecker(tool) // both schemas are known to compile
	return &boundTool{checker, tool.Effect, mayWrite, tool.Price}, size
}

// withOptions applies the options of the entries that match a tool, the closest last. They see only
// each other's checks, so an option can replace those but not the tool's own.
func withOptions(tool toolgate.Tool, matching []*Tool) toolgate.Tool {
	own := tool.Checks
	tool.Checks = nil
	for _, settings := range slices.Backward(matching) {
		tool = tool.With(settings.Options...)
	}
	tool.Checks = slices.Concat(own, tool.Checks)
	return tool
}

func (p *Policy) withContract(tool toolgate.Tool) toolgate.Tool {
	task := p.taskFor(tool.Name)
	if task == nil {
		return tool
	}
	if err := task.Agrees(tool.Schema); err != nil {
		// The text begins with the contract's file and line, which are no business of the model's.
		text := strings.ReplaceAll(err.Error(), task.Position().String()+": ", "")
		tool.Checks = append(tool.Checks, Refusing(RuleUnusable, "this tool cannot be used, because "+text), toolgate.Check{After: task.Check().After})
		return tool
	}
	tool.Checks = append(tool.Checks, task.CheckBeside(tool.Schema))
	return tool
}

// Refusing returns a check that refuses every call.
func Refusing(rule, message string) toolgate.Check {
	return toolgate.Check{Before: func(*toolgate.Call, *toolgate.History) []toolgate.Fault {
		return []toolgate.Fault{{Rule: rule, Message: message}}
	}}
}

// alsoPassing returns a check against a second schema, which is known to compile.
func alsoPassing(second []byte) toolgate.Check {
	checker, _ := toolgate.NewChecker(toolgate.Tool{Schema: second})
	return toolgate.Check{Before: func(call *toolgate.Call, _ *toolgate.History) []toolgate.Fault {
		return checker.Check(toolgate.Call{Input: call.Input}, nil).Faults
	}}
}
