package review

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"hash/maphash"
	"slices"
	"strings"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/ape"
	"github.com/toolgate/toolgate/internal/lru"
	"github.com/toolgate/toolgate/internal/schema"
	"github.com/toolgate/toolgate/llm"
)

// cacheBytes bounds the definitions whose compiled form is kept.
const cacheBytes = 8 << 20

// A Binder joins contracts to the tools that each conversation declares. It is safe for concurrent use.
type Binder struct {
	program      *ape.Program
	contracts    *toolgate.Checker // every task, with no schema
	checks       map[string]toolgate.Check
	readsHistory bool

	seed  maphash.Seed
	cache lru.Cache[uint64, *Rules]
}

// NewBinder returns a Binder of the program's contracts. A nil program has none.
func NewBinder(program *ape.Program) *Binder {
	if program == nil {
		program, _ = ape.Load() // with no files, nothing can be at fault
	}
	b := &Binder{program: program, checks: map[string]toolgate.Check{}, seed: maphash.MakeSeed()}
	b.cache.Limit = cacheBytes
	b.contracts, _ = toolgate.NewChecker(program.Checked()...) // the names are distinct, and there are no schemas
	for _, task := range program.Tasks() {
		check := task.Check()
		b.checks[task.Name()], b.readsHistory = check, b.readsHistory || check.History
	}
	return b
}

// Program returns the contracts.
func (b *Binder) Program() *ape.Program { return b.program }

// Covers reports whether a tool has a contract.
func (b *Binder) Covers(tool string) bool {
	_, ok := b.checks[tool]
	return ok
}

// ReadsHistory reports whether any verdict can depend on earlier calls.
func (b *Binder) ReadsHistory() bool { return b.readsHistory }

// IsEmpty reports whether there are no contracts.
func (b *Binder) IsEmpty() bool { return len(b.checks) == 0 }

// CheckContext names the fields that the contracts read and values lacks.
func (b *Binder) CheckContext(values toolgate.Context) error {
	if missing := b.program.MissingContext(values); len(missing) > 0 {
		return fmt.Errorf("the contracts read context that was not given: %s", strings.Join(missing, ", "))
	}
	return nil
}

// Rules are the schemas of a list of tools, and the contracts.
type Rules struct {
	// Unmatched names the contracts that match none of the tools.
	Unmatched []string
	// Err lists the schemas that cannot be enforced, or that disagree with their contract.
	// The rest of the rules work all the same.
	Err error

	binder   *Binder
	tools    []llm.Tool
	declared map[string]bool
	checker  *toolgate.Checker
}

// Bind returns the rules for a list of definitions. Programs send the same list again and again,
// so it is compiled once.
func (b *Binder) Bind(tools []llm.Tool) *Rules {
	var hash maphash.Hash
	hash.SetSeed(b.seed)
	size := 256
	for _, tool := range tools {
		hash.Write(tool)
		size += len(tool)
	}
	rules, _ := b.cache.Get(hash.Sum64())
	if rules != nil && slices.EqualFunc(rules.tools, tools, func(a, b llm.Tool) bool { return bytes.Equal(a, b) }) {
		return rules
	}
	rules = b.compile(tools)
	b.cache.Put(hash.Sum64(), rules, size)
	return rules
}

func (b *Binder) compile(definitions []llm.Tool) *Rules {
	r := &Rules{binder: b, declared: map[string]bool{}}
	var tools []toolgate.Tool
	for _, definition := range definitions {
		r.tools = append(r.tools, bytes.Clone(definition))
	}
	for _, definition := range slices.Backward(r.tools) { // a later definition replaces an earlier one
		if name := definition.Name(); name != "" && !r.declared[name] {
			r.declared[name] = true
			tools = append(tools, toolgate.Tool{Name: name, Schema: definition.Schema()})
		}
	}
	slices.Reverse(tools)
	tools, unmatched := b.program.Attach(tools...)
	for _, contract := range unmatched {
		r.Unmatched = append(r.Unmatched, contract.Name())
	}
	if r.checker, r.Err = toolgate.NewChecker(tools...); r.Err != nil {
		for i := range tools {
			if _, err := schema.Compile(tools[i].Schema); err != nil {
				tools[i].Schema = nil
			}
		}
		r.checker, _ = toolgate.NewChecker(tools...)
	}
	for _, tool := range tools {
		if b.Covers(tool.Name) {
			task, _ := b.program.Task(tool.Name)
			r.Err = errors.Join(r.Err, task.Agrees(tool.Schema))
		}
	}
	return r
}

// Declares reports whether a tool is among the definitions.
func (r *Rules) Declares(tool string) bool { return r.declared[tool] }

// ParseContext reads a JSON object as context, with its numbers exact.
func ParseContext(object []byte) (values toolgate.Context, err error) {
	if json.Unmarshal(object, &values) != nil || values == nil {
		return nil, errors.New("must be a JSON object")
	}
	return values, nil
}
