package config

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/ape"
	"github.com/toolgate/toolgate/internal/suggest"
	"github.com/toolgate/toolgate/internal/textfile"
)

// Program returns the config's APE files, of contracts and of tools, compiled as one program.
// With no files it has no tasks.
func (c *Config) Program() *ape.Program { return c.program }

// Notes returns what the APE files tell the model and nothing enforces.
func (c *Config) Notes() Faults { return Diagnosed(c.program.Notes()) }

// compile sets c.program, or leaves it nil and says why.
func (c *Config) compile() (faults Faults) {
	files := slices.Clone(c.Contracts)
	for _, entry := range c.Tools {
		files = append(files, entry.APE)
	}
	var names []string
	for _, file := range files {
		if file.Name == "" || slices.Contains(names, file.Name) {
			continue
		}
		if _, err := os.Stat(file.Name); err != nil {
			faults = append(faults, file.at.faultf("%s", unreadable(file.Name, err)))
		} else {
			names = append(names, file.Name)
		}
	}
	program, err := ape.Options{Timezone: c.location()}.Load(names...)
	if faults = append(faults, APEFaults(err)...); len(faults) == 0 {
		c.program = program
	}
	return faults
}

// checkNotEmptied refuses a file of contracts that has nothing in it. That is how a file looks while
// it is being replaced, or after a failed copy, and its rules would otherwise vanish unnoticed.
func (c *Config) checkNotEmptied() (faults Faults) {
	for _, file := range c.Contracts {
		text, err := textfile.Read(file.Name, maxFileBytes)
		if err == nil && isBlankOrComments(text) {
			faults = append(faults, file.at.faultf("%s has no rules in it; write some, or stop listing it", file.Name))
		}
	}
	return faults
}

func isBlankOrComments(text []byte) bool {
	for line := range strings.Lines(string(text)) {
		if line = strings.TrimSpace(line); line != "" && line != "---" && !strings.HasPrefix(line, "#") {
			return false
		}
	}
	return true
}

// IsBlank reports whether there is no config file, or one that states nothing.
func (c *Config) IsBlank() bool { return isBlankOrComments(c.text) }

// APEFaults returns an error of package ape as faults.
func APEFaults(err error) Faults {
	if failure, ok := errors.AsType[*ape.CompileError](err); ok {
		return Diagnosed(failure.Diagnostics)
	}
	faults := faultsOf(Position{}, err)
	for i, fault := range faults {
		if m := regexp.MustCompile(`(?s)^(.+?):(\d+):(\d+): (.*)`).FindStringSubmatch(fault.Message); m != nil {
			line, _ := strconv.Atoi(m[2])
			column, _ := strconv.Atoi(m[3])
			faults[i] = Fault{Position{m[1], line, column}, m[4]}
		}
	}
	return faults
}

// Diagnosed returns diagnostics as faults, each with its line of source.
func Diagnosed(diagnostics []ape.Diagnostic) (faults Faults) {
	for _, d := range diagnostics {
		faults = append(faults, Fault{Position(d.Position), strings.TrimPrefix(d.String(), d.Position.String()+": ")})
	}
	return faults
}

// holds reports whether a task is declared in the file.
func (p Path) holds(task *ape.Task) bool {
	a, _ := filepath.Abs(p.Name)
	b, _ := filepath.Abs(task.Position().File)
	return p.Name != "" && a == b
}

func buildAPE(_ context.Context, set *Toolset, entry *Tool) (tools []toolgate.Tool, _ error) {
	program := set.config.program
	if program == nil {
		return nil, nil
	}
	var names []string
	for _, task := range program.Tasks() {
		if task.IsContract() || !entry.APE.holds(task) {
			continue
		}
		if names = append(names, task.Name()); entry.Name == "" || entry.Name == task.Name() {
			tool, err := program.Tool(task.Name())
			if err != nil {
				return nil, err
			}
			tools = append(tools, tool)
		}
	}
	switch {
	case len(names) == 0:
		return nil, Faults{entry.APE.at.faultf("%s has no task with steps, so it gives no tool; a file of contracts is listed under contracts", entry.APE.Name)}
	case len(tools) == 0:
		return nil, Faults{entry.at("name").faultf("%s has no task %q with steps; %s", entry.APE.Name, entry.Name, choices(entry.Name, names))}
	}
	return tools, nil
}

// bindContracts attaches each contract to the tool of its name.
func (s *Toolset) bindContracts() {
	c := s.config
	if c.program == nil {
		return
	}
	// Bind wants a tool for every contract, and this set may be only a part of the config's.
	all := slices.Clone(s.Tools)
	_, unmatched := c.program.Attach(s.Tools...)
	for _, contract := range unmatched {
		all = append(all, toolgate.Tool{Name: contract.Name()})
		s.checkUnmatched(contract)
	}
	if !s.hasEveryTool() { // a tool that is named like a pattern matches it
		for _, pattern := range c.program.UnmatchedPatterns(nil) {
			all = append(all, toolgate.Tool{Name: pattern.Text})
		}
	}
	for i, tool := range s.Tools {
		task, err := c.program.Task(tool.Name)
		if err == nil && !task.IsContract() && !s.entries[i].APE.holds(task) {
			s.faults = append(s.faults, Position(task.Position()).faultf("the task %s has steps, so its constraints would not apply to the other tool of that name; remove the steps, or rename it", tool.Name))
		}
	}
	bound, err := c.program.Bind(all...)
	if s.faults = append(s.faults, APEFaults(err)...); err == nil {
		s.Tools, s.bound = bound[:len(s.Tools)], true
	}
}

// hasEveryTool reports whether the set has all the tools that the config's rules will meet. A config that
// lists none, or lists a client's, is for tools that are someone else's.
func (s *Toolset) hasEveryTool() bool {
	for i := range s.config.Tools {
		if !s.hasToolsOf(&s.config.Tools[i]) {
			return false
		}
	}
	return len(s.config.Tools) > 0
}

// checkUnmatched reports a contract that guards nothing, since its tool may be running under another spelling.
func (s *Toolset) checkUnmatched(contract *ape.Task) {
	names := namesOf(s.Tools)
	for i := range s.config.Tools {
		entry := &s.config.Tools[i]
		if entry.Name == contract.Name() || entry.Name == "" && !s.hasToolsOf(entry) {
			return // it is, or may be, a tool that was not made
		}
		names = append(names, entry.Name)
	}
	fault := Position(contract.Position()).faultf("the contract %s matches no tool", contract.Name())
	if closest := suggest.Closest(contract.Name(), names); closest != "" {
		fault.Message += "; did you mean " + closest + "?"
	}
	hasClientTools := slices.ContainsFunc(s.config.Tools, func(t Tool) bool { return t.runsElsewhere() })
	if len(names) == 0 || hasClientTools && suggest.Closest(contract.Name(), namesOf(s.Tools)) == "" { // contracts for the gateway or an audit, whose tools are someone else's
		s.warn(fault)
	} else {
		s.faults = append(s.faults, fault)
	}
}

// AddContracts compiles the config's program again, with further files from a command line and in
// its current time zone. The error is [Faults].
func (c *Config) AddContracts(files ...string) error {
	for _, file := range files {
		c.Contracts = append(c.Contracts, Path{Name: file})
	}
	faults := c.compile()
	if len(faults) == 0 {
		faults = slices.Concat(c.convertContext(), c.checkNotEmptied())
	}
	if len(faults) > 0 {
		return c.report(faults)
	}
	return nil
}
