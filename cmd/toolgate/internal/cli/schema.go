package cli

import (
	"bytes"
	"encoding/json"
	"slices"

	"github.com/spf13/cobra"

	"github.com/toolgate/toolgate/internal/config"
	"github.com/toolgate/toolgate/llm"
	"github.com/toolgate/toolgate/openai"
)

func (a *app) schemaCommand() *cobra.Command {
	format := choice{value: "claude", among: []string{"claude", "openai"}}
	cmd := &cobra.Command{
		Use:   "schema [TOOL...]",
		Short: "Print the tools' definitions, or the schema of toolgate.yaml",
		Long: `Print the definitions that a model is sent, as the JSON array for a request's "tools".

With a bare --config, print the JSON Schema of toolgate.yaml instead, for an editor.`,
		Example: `  toolgate schema
  toolgate schema --ape calculator.ape --format openai
  toolgate schema --config > toolgate.schema.json`,
		ValidArgsFunction: a.completeTool,
		RunE: func(cmd *cobra.Command, names []string) error {
			definitions, err := a.definitions(cmd, names)
			if err != nil {
				return err
			}
			if format.value == "openai" {
				return a.printIndented(openai.ToolDefinitions(definitions))
			}
			return a.printIndented(llm.AppendArray(nil, definitions), nil)
		},
	}
	format.register(cmd, "format", "the API whose form to print")
	// Everywhere else --config needs a file, so its absence reaches us as an error.
	cmd.SetFlagErrorFunc(func(_ *cobra.Command, err error) error {
		if err.Error() != "flag needs an argument: --config" {
			return err
		}
		a.began = true
		return a.printIndented(config.Schema())
	})
	return cmd
}

func (a *app) definitions(cmd *cobra.Command, names []string) ([]llm.Tool, error) {
	cfg, err := a.loadConfig()
	if err != nil {
		return nil, err
	}
	tools, err := a.openTools(cmd.Context(), cfg, names...)
	if err != nil {
		return nil, err
	}
	gate, err := tools.NewGate()
	if err != nil {
		return nil, err
	}
	all := gate.Definitions()
	if len(names) == 0 {
		return all, nil
	}
	var chosen []llm.Tool
	for _, name := range names {
		i := slices.IndexFunc(all, func(tool llm.Tool) bool { return tool.Name() == name })
		if i < 0 {
			return nil, usagef("there is no tool named %q", name)
		}
		chosen = append(chosen, all[i])
	}
	return chosen, nil
}

func (a *app) printIndented(value json.RawMessage, err error) error {
	var out bytes.Buffer
	if err == nil {
		err = json.Indent(&out, value, "", "  ")
	}
	a.stdout.text(out.String())
	return err
}
