package config

import (
	"context"
	"os"
	"strings"

	"github.com/invopop/jsonschema"
	"go.yaml.in/yaml/v4"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/tools/command"
)

// Env is the environment of a program, in the form of [command.Command.Env].
type Env []string

func (e *Env) decode(d *decoder, n *yaml.Node, key string) {
	if n.Kind == yaml.MappingNode || isNull(n) {
		for _, m := range d.mapping(n, key) {
			d.scalar(m.value, m.key.Value, func(value string) error {
				e.set(d, m.key.Value, value, m.value)
				return nil
			})
		}
		return
	}
	for _, item := range items(n) {
		d.scalar(dealias(item), key, func(entry string) error {
			switch name, value, assigned := strings.Cut(entry, "="); {
			case assigned:
				e.set(d, name, value, item)
			case name == command.EnvIdempotencyKey, name == command.EnvRun, name == command.EnvContext:
				*e = append(*e, name)
			default:
				value, _ = d.variable(item, name, false)
				e.set(d, name, value, item)
			}
			return nil
		})
	}
}

func (e *Env) set(d *decoder, name, value string, n *yaml.Node) {
	if name == "" || strings.ContainsAny(name, "= $") {
		d.faultf(n, "%q is not the name of a variable", name)
	}
	if namesSecret(name) { // the name that the program knows may say more than the one it came from
		d.noteSecrets(name, value)
	}
	*e = append(*e, name+"="+value)
}

// JSONSchema describes the value for editors.
func (Env) JSONSchema() *jsonschema.Schema { return anyType("array", "object", "string") }

func (t *Tool) validateCommand() Faults {
	switch {
	case t.has("command") && len(t.Command) == 0:
		return Faults{t.at("command").faultf("command needs a program, such as [./refund.sh]")}
	case t.has("env") && !t.has("command"):
		return Faults{t.at("env").faultf("env belongs to a tool with command")}
	}
	return nil
}

func buildCommand(_ context.Context, set *Toolset, entry *Tool) ([]toolgate.Tool, error) {
	program := command.Command{Args: entry.Command, Dir: set.config.dir, Env: entry.Env}
	if _, err := program.Find(); err != nil {
		if _, missing := os.Stat(entry.Command[0]); missing != nil && strings.Contains(entry.Command[0], " ") {
			return nil, Faults{entry.at("command").faultf("no shell splits a command: list its words, as in [%s]", strings.Join(strings.Fields(entry.Command[0]), ", "))}
		}
		// Not a fault: the other tools work without it, and its own calls fail with no effect.
		set.warn(entry.at("command").faultf("%v", err))
	}
	return []toolgate.Tool{{Handler: program.Run}}, nil
}
