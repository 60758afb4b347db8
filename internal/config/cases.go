package config

import (
	"cmp"
	"encoding/json"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/ape"
	"github.com/toolgate/toolgate/internal/textfile"
	"github.com/toolgate/toolgate/journal"
)

// CasesSuffix ends the name of a file of cases. Those of refunds.ape are in refunds.test.yaml.
const CasesSuffix = ".test.yaml"

// VerdictWithheld is what a [Case] expects of a call that is admitted, and whose output breaks a rule.
const VerdictWithheld = "withheld"

// Cases is the content of a file for "toolgate test".
type Cases struct {
	source

	Contracts []Path          `yaml:"contracts"`
	Timezone  Timezone        `yaml:"timezone"`
	Context   map[string]JSON `yaml:"context"`
	System    string          `yaml:"system"`
	Cases     []Case          `yaml:"cases"`

	Program *ape.Program
}

// A Case is a call, all that rules can read about it, and the verdict that it should get.
type Case struct {
	source

	Name      string          `yaml:"name"`
	Tool      string          `yaml:"tool"`
	Input     Object          `yaml:"input"`
	Output    JSON            `yaml:"output"`
	Context   map[string]JSON `yaml:"context"`
	System    string          `yaml:"system"`
	History   []Past          `yaml:"history"`
	OtherRuns []Past          `yaml:"other_runs"`

	Verdict string   `yaml:"verdict"`
	Rules   []string `yaml:"rule"`
	Message string   `yaml:"message"`

	RunContext toolgate.Context // the file's, with Context set in it
	Now        time.Time        // context.now, or else the present
}

// A Past is a message of the user, or a call that was admitted.
type Past struct {
	source

	User    string          `yaml:"user"`
	Tool    string          `yaml:"tool"`
	Input   Object          `yaml:"input"`
	Output  JSON            `yaml:"output"`
	Status  string          `yaml:"status"`
	Ago     Duration        `yaml:"ago"`
	Context map[string]JSON `yaml:"context"`

	RunContext toolgate.Context // of a call of another run: the case's, with Context set in it
}

// Position returns where the case is written.
func (c *Case) Position() Position { return c.start }

// Text returns a string without its quotes, and any other value as JSON.
func (j JSON) Text() string {
	var text string
	if len(j) == 0 || j[0] != '"' || json.Unmarshal(j, &text) != nil {
		return string(j)
	}
	return text
}

func (c *Case) validate() (faults Faults) {
	verdicts := []string{string(journal.Admitted), string(journal.Refused), string(journal.Pending), VerdictWithheld}
	faults = c.oneOf("verdict", &c.Verdict, verdicts...)
	switch {
	case c.Tool == "":
		faults = append(faults, c.start.faultf("a case needs the tool that it calls"))
	case c.Verdict == "":
		faults = append(faults, c.start.faultf("a case needs a verdict: %s", strings.Join(verdicts, ", ")))
	case c.Verdict == string(journal.Admitted) && (c.has("rule") || c.has("message")):
		faults = append(faults, c.at("verdict").faultf("a call that is admitted has no rule and no message"))
	case c.Verdict == VerdictWithheld && !c.has("output"):
		faults = append(faults, c.at("verdict").faultf("give the output that should be withheld"))
	case c.has("output") && (c.Verdict == string(journal.Refused) || c.Verdict == string(journal.Pending)):
		faults = append(faults, c.at("output").faultf("a call that is %s has no output", c.Verdict))
	}
	for _, past := range c.History {
		if past.has("context") {
			faults = append(faults, past.at("context").faultf("the calls of one run share its context; list a call with another under other_runs"))
		}
	}
	for _, past := range c.OtherRuns {
		for _, key := range []string{"user", "output"} {
			if past.has(key) {
				faults = append(faults, past.at(key).faultf("rules see only the calls of other runs, so %s belongs under history", key))
			}
		}
	}
	for i, rule := range c.Rules {
		c.Rules[i] = strings.TrimPrefix(rule, "@")
	}
	return faults
}

func (p *Past) validate() Faults {
	switch {
	case p.has("user") && len(p.keys) > 1:
		return Faults{p.start.faultf("a user's message is an entry of its own, with no other key")}
	case !p.has("user") && p.Tool == "":
		return Faults{p.start.faultf("an entry needs a tool, or user and what the user wrote")}
	}
	return p.oneOf("status", &p.Status, string(journal.StatusOK), string(journal.StatusFailed), string(journal.StatusUnknown), string(journal.StatusNotRun))
}

// LoadCases reads a file of cases, and compiles its contracts with onFailure as [ape.Options.OnFailure].
// The error is [Faults].
func LoadCases(path string, onFailure func(ape.Fault)) (*Cases, error) {
	text, err := textfile.Read(path, maxFileBytes)
	if err != nil {
		return nil, Faults{unreadable(path, err)}
	}
	file, d := &Cases{}, &decoder{file: path, isData: true}
	d.document(text, file)
	if len(d.faults) == 0 && len(file.Cases) == 0 {
		return nil, Faults{Position{File: path}.faultf("there are no cases; list them under cases")}
	}
	faults := d.faults
	if len(faults) == 0 {
		faults = file.compile(path, onFailure)
	}
	if len(faults) == 0 {
		faults = file.complete()
	}
	if len(faults) > 0 {
		return nil, new(Config).report(faults)
	}
	return file, nil
}

func (f *Cases) compile(path string, onFailure func(ape.Fault)) (faults Faults) {
	if len(f.Contracts) == 0 {
		beside := strings.TrimSuffix(strings.TrimSuffix(path, filepath.Ext(path)), ".test") + ".ape"
		if _, err := os.Stat(beside); err != nil {
			return Faults{f.start.faultf("there is no %s; name the files of rules under contracts", beside)}
		}
		f.Contracts = []Path{{Name: beside}}
	}
	var names []string
	for _, file := range f.Contracts {
		names = append(names, file.Name)
		if _, err := os.Stat(file.Name); err != nil {
			faults = append(faults, file.at.faultf("%s", unreadable(file.Name, err)))
		}
	}
	if len(faults) > 0 {
		return faults
	}
	program, err := ape.Options{Timezone: f.Timezone.location, OnFailure: onFailure}.Load(names...)
	f.Program = program
	return APEFaults(err)
}

// complete gives each case what it takes from the file, and its context the declared types.
func (f *Cases) complete() (faults Faults) {
	typed := &Config{program: f.Program}
	over := func(base toolgate.Context, written map[string]JSON, at Position) toolgate.Context {
		values := toolgate.Context{}
		maps.Copy(values, base)
		for key, raw := range written {
			delete(values, key) // null leaves it out
			if err := typed.setContext(values, key, json.RawMessage(raw)); err != nil {
				faults = append(faults, at.faultf("%v", err))
			}
		}
		return values
	}
	shared := over(nil, f.Context, f.at("context"))
	for i := range f.Cases {
		c := &f.Cases[i]
		c.System, c.RunContext = cmp.Or(c.System, f.System), over(shared, c.Context, c.at("context"))
		for j := range c.OtherRuns {
			past := &c.OtherRuns[j]
			past.RunContext = over(c.RunContext, past.Context, past.at("context"))
		}
		var err error
		c.Now, err = f.nowIn(c.RunContext)
		if err != nil {
			faults = append(faults, cmp.Or(c.keys["context"], f.at("context")).faultf("%v", err))
		}
	}
	return faults
}

func (f *Cases) nowIn(values toolgate.Context) (time.Time, error) {
	given, ok := values["now"]
	if !ok {
		return time.Now(), nil
	}
	text, _ := given.(string)
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05", time.DateTime, time.DateOnly} {
		if now, err := time.ParseInLocation(layout, text, cmp.Or(f.Timezone.location, time.UTC)); err == nil {
			return now, nil
		}
	}
	return time.Time{}, errors.New("context.now must be a time such as 2024-05-15T15:00:00Z")
}
