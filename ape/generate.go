package ape

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/spend"
)

//go:embed primer.md
var primer string

// DefaultTries is how many times [Generate] asks the model, unless told otherwise.
const DefaultTries = 4

// Generated is the outcome of [Generate].
type Generated struct {
	Source  string   // empty unless it compiles
	Program *Program // the compiled source
	Tries   int
	Stop    toolgate.StopReason // of the last try
	Cost    spend.Cost          // of all tries
}

// Generate asks a model to write APE for a description, and sends back the compiler's errors until
// the source compiles or the tries are used up; 0 means [DefaultTries]. That the source compiles
// does not show that it does what was asked, so read it.
//
// The requests are one run of an agent made from config, less its system prompt and tools, so its
// budgets, store and retries apply. Tries, Stop and Cost are set even with an error.
func Generate(ctx context.Context, config toolgate.Config, description string, tries int) (Generated, error) {
	var g Generated
	if strings.TrimSpace(description) == "" || tries < 0 {
		return g, errors.New("ape: Generate needs a description, and tries that are not negative")
	}
	config.System, config.Tools, config.ServerTools = primer, nil, nil
	agent, err := toolgate.NewAgent(config)
	if err != nil {
		return g, err
	}
	prompt := description
	var options []toolgate.RunOption
	for {
		result, err := agent.Run(ctx, prompt, options...)
		g.Tries, g.Stop, g.Cost = g.Tries+1, result.Stop, result.Cost
		if err != nil {
			return g, err
		}
		if result.Stop != toolgate.StopDone { // a reply that was cut off may compile and lack rules
			return g, fmt.Errorf("ape: the model did not finish (%s): %s", result.Stop, result.Detail)
		}
		source := unfence(result.Text)
		program, err := Compile("generated.ape", source)
		if err == nil && !slices.ContainsFunc(program.tasksAndRules(), (*Task).statesAnything) {
			err = errors.New("it declares no rule, and no task with steps, inputs, outputs or constraints")
		}
		if err == nil {
			g.Source, g.Program = source, program
			return g, nil
		}
		if g.Tries >= cmp.Or(tries, DefaultTries) {
			return g, fmt.Errorf("ape: the model's source still does not compile after %d tries:\n%w", g.Tries, err)
		}
		prompt = "That does not compile. Reply with the whole file, corrected.\n\n" + err.Error()
		options = []toolgate.RunOption{toolgate.Resume(result.Run)}
	}
}

// statesAnything is false for a bare name, which compiles so that other tasks can count its calls.
func (t *Task) statesAnything() bool {
	c := t.compiled
	return !c.Contract || len(c.Input.Fields) > 0 || c.Output != nil || len(c.Rules) > 0
}

// unfence returns the first fenced block of a reply, or else all of it.
func unfence(reply string) string {
	if _, rest, fenced := strings.Cut("\n"+reply, "\n```"); fenced {
		_, rest, _ = strings.Cut(rest, "\n")
		reply, _, _ = strings.Cut(rest, "\n```")
	}
	return strings.TrimSpace(reply) + "\n"
}
