// Package external judges tool calls that somebody else runs: those of a gateway's client, of a
// log, or of a recorded run.
//
// A [Policy] holds what the operator wrote: contracts, and settings for tools. A [Conversation]
// joins it to the tools that one client declares, and to a [journal.State] that it builds from the
// run's records and from the results that the client reports. Verdicts come from
// [toolgate.Checker.Judge], as they do in the loop.
//
// One thing differs from the loop. A client is given all the calls of a turn before it runs any, so
// they see each other as calls, but not each other's results.
package external

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/ape"
	"github.com/toolgate/toolgate/guard"
	"github.com/toolgate/toolgate/internal/lru"
	"github.com/toolgate/toolgate/internal/origin"
	"github.com/toolgate/toolgate/internal/redact"
	"github.com/toolgate/toolgate/internal/toolname"
	"github.com/toolgate/toolgate/journal"
)

// Settings are what a [Policy] is made of. The zero value checks calls against their own schemas alone.
type Settings struct {
	// Name tells policies apart in one store: all_calls reads the runs of its own. It is "" for a config's own rules.
	Name string
	// Project is the id of the project whose policy it is, if that is known.
	Project   string
	Contracts *ape.Program
	Tools     []Tool
	// ErrorPattern matches the results that are failures, beside the forms that are always known.
	// Nil means DefaultErrorPattern.
	ErrorPattern *regexp.Regexp
	// Redact names the fields that displays mask, beside the usual credentials.
	Redact []string
}

// A Tool holds the settings of a tool that a client runs.
type Tool struct {
	// Name matches a client's tool whatever its mcp__SERVER__ prefix, its letter case, or its use of
	// "-" for "_". A * matches any text. Every entry that matches applies. Where they state
	// the same option, or each a Rate, the closest match wins.
	Name string
	// Schema is a JSON Schema that the input must pass, as well as the client's own.
	Schema []byte
	// Rate limits the calls that are delivered, by all that share the store. With a * in Name, each tool has a limit of its own.
	// One with no Windows lifts that of a wider entry.
	Rate *guard.RateLimit
	// RateGroup, if set, makes the calls of all tools with the same RateGroup count together against Rate.
	RateGroup string
	// Options may set the effect, the price, an approval condition and checks. A tool that is named
	// in full is a write unless they say otherwise.
	Options []toolgate.Option
}

func (t *Tool) isPattern() bool { return strings.Contains(t.Name, "*") }

func (t *Tool) hasRate() bool { return t.Rate != nil && len(t.Rate.Windows) > 0 }

// restricts reports whether the entry checks, limits or prices calls. The sample has its options.
func (t *Tool) restricts(sample toolgate.Tool) bool {
	return t.Schema != nil || t.hasRate() || sample.Approval != nil || len(sample.Checks) > 0 || sample.Price > 0
}

// DefaultErrorPattern matches the way in which most programs report a failure.
const DefaultErrorPattern = "^Error"

const compiledBytes = 32 << 20

// A Policy is [Settings], ready for use. It is safe for concurrent use.
type Policy struct {
	name         string
	project      journal.Project
	indexes      []journal.Index
	program      *ape.Program
	rules        []*ape.Rule
	errorPattern *regexp.Regexp
	tasks        map[string]*ape.Task // by name, and by plain name
	named        map[string]*Tool     // by plain name
	patterns     []*Tool              // longest first
	restricts    bool                 // some entry can keep a call from running
	readsResults bool                 // a check written in Go reads history, and so may read any tool's results
	trusts       []origin.Trust       // one for each set of rules that reads origin
	// resultVerdictsVary says that a check of results may read the time, so that one result can pass and later fail.
	resultVerdictsVary bool

	masking     redact.Policy
	masksFields bool

	compiled lru.Cache[string, *boundTool]
}

// Project returns what the policy's runs have as their [journal.Start.Project].
func (p *Policy) Project() journal.Project { return p.project }

// NewPolicy reports every setting that cannot be enforced on a tool which somebody else runs.
func NewPolicy(settings Settings) (*Policy, error) {
	p := &Policy{name: settings.Name, project: journal.Project{ID: settings.Project}, program: settings.Contracts,
		errorPattern: settings.ErrorPattern, tasks: map[string]*ape.Task{}, named: map[string]*Tool{}}
	p.masking, p.masksFields = redact.NewPolicy(nil, settings.Redact), len(settings.Redact) > 0
	p.compiled.Limit = compiledBytes
	if p.program == nil {
		p.program, _ = ape.Load() // with no files, nothing can be at fault
	}
	if p.errorPattern == nil {
		p.errorPattern = regexp.MustCompile(DefaultErrorPattern)
	}
	for _, task := range p.program.Tasks() {
		p.tasks[toolname.Plain(task.Name())] = task
		p.resultVerdictsVary = p.resultVerdictsVary || task.Check().After != nil && task.ReadsContext("now")
	}
	for _, task := range p.program.Tasks() { // of two tasks with one plain name, each keeps its own spelling
		p.tasks[task.Name()] = task
	}
	p.rules = p.program.Rules()
	if p.program.ReadsOrigin() {
		p.addTrust(p.program.Trusted())
	}
	var errs []error
	for _, tool := range settings.Tools {
		if err := p.add(&tool); err != nil {
			errs = append(errs, fmt.Errorf("tool %q: %w", tool.Name, err))
		}
	}
	p.collectIndexes(settings.Tools)
	slices.SortStableFunc(p.patterns, func(a, b *Tool) int { return len(b.Name) - len(a.Name) })
	return p, errors.Join(errs...)
}

func (p *Policy) add(tool *Tool) error {
	tool.Name = toolname.Plain(tool.Name)
	sample := toolgate.Tool{Name: tool.Name, Schema: tool.Schema}.With(tool.Options...)
	switch {
	case tool.Name == "":
		return errors.New("it has no name")
	case p.named[tool.Name] != nil:
		return errors.New("another entry has the same name, apart from letter case and hyphens")
	case sample.Timeout != 0 || sample.Parallel || sample.Repair || sample.Strict || len(sample.Middleware) > 0:
		return errors.New("a timeout, middleware, Parallel, Repair and Strict are for tools that toolgate runs")
	case tool.isPattern():
		p.patterns = append(p.patterns, tool)
	default:
		p.named[tool.Name] = tool
	}
	p.restricts = p.restricts || tool.restricts(sample)
	p.readsResults = p.readsResults || slices.ContainsFunc(sample.Checks, func(c toolgate.Check) bool { return c.History })
	p.resultVerdictsVary = p.resultVerdictsVary || slices.ContainsFunc(sample.Checks, func(c toolgate.Check) bool { return c.After != nil })
	if slices.ContainsFunc(sample.Checks, func(c toolgate.Check) bool { return c.Origin }) {
		p.addTrust(sample.Trusted)
	}
	_, err := toolgate.NewChecker(sample)
	if err == nil && tool.hasRate() {
		err = tool.Rate.Validate()
	}
	return err
}

// readsResultsOf reports whether any rule may read the results of a client's tool.
func (p *Policy) readsResultsOf(tool string) bool { return p.readsResults || p.Covers(tool) }

// Program returns the contracts.
func (p *Policy) Program() *ape.Program { return p.program }

// IsEmpty reports whether there are no contracts, rules or settings, so that no verdict depends on a run.
func (p *Policy) IsEmpty() bool { return len(p.tasks)+len(p.rules)+len(p.named)+len(p.patterns) == 0 }

// Covers reports whether a contract, a rule or a setting applies to a client's tool.
func (p *Policy) Covers(tool string) bool { return p.ChecksResults(tool) || p.hasRuleFor(tool) }

// Restricts reports whether the policy would be broken if a tool ran without being judged. Of what
// a pattern such as "*" states for many tools, only an approval counts.
func (p *Policy) Restricts(tool string) bool {
	if task := p.taskFor(tool); task != nil && task.IsContract() || p.hasRuleFor(tool) {
		return true
	}
	matching := p.settingsFor(tool)
	restrictsByName := func(t *Tool) bool { return !t.isPattern() && t.restricts(toolgate.Tool{Name: tool}.With(t.Options...)) }
	return slices.ContainsFunc(matching, restrictsByName) || withOptions(toolgate.Tool{Name: tool}, matching).Approval != nil
}

// RestrictsAny reports whether there is some tool that must not run without being judged.
func (p *Policy) RestrictsAny() bool {
	return p.restricts || len(p.rules) > 0 || slices.ContainsFunc(p.program.Tasks(), (*ape.Task).IsContract)
}

// ChecksResults reports whether a client's tool has a contract or settings, which alone can withhold a result.
func (p *Policy) ChecksResults(tool string) bool {
	return p.taskFor(tool) != nil || p.settingsFor(tool) != nil
}

// Unmatched returns the names of the contracts and settings, and the patterns of rules, that apply to none of the tools.
func (p *Policy) Unmatched(tools []string) (names []string) {
	for _, task := range p.program.Tasks() {
		if task.IsContract() && !slices.ContainsFunc(tools, func(tool string) bool { return p.taskFor(tool) == task }) {
			names = append(names, task.Name())
		}
	}
	for name, settings := range p.named {
		if !slices.ContainsFunc(tools, func(tool string) bool { return slices.Contains(p.settingsFor(tool), settings) }) && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	for _, pattern := range p.program.UnmatchedPatterns(tools) {
		if !slices.Contains(names, pattern.Text) {
			names = append(names, pattern.Text)
		}
	}
	return names
}

// CheckContext names the fields that the contracts read and values lacks.
func (p *Policy) CheckContext(values toolgate.Context) error {
	if missing := p.program.MissingContext(values); len(missing) > 0 {
		return fmt.Errorf("the contracts read context that was not given: %s", strings.Join(missing, ", "))
	}
	return nil
}
