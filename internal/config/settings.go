package config

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/invopop/jsonschema"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/spend"
)

// Settings are the keys that any tool may have, and that defaults may give to all. A field's zero
// value must mean that it was not stated, so one for which false or 0 is a choice is a pointer.
type Settings struct {
	Effect    Effect    `yaml:"effect" doc:"What a call can do. A read may overlap others and be retried; an idempotent call may be retried; a write, the default, is never repeated."`
	Parallel  *bool     `yaml:"parallel" doc:"Lets a tool that is not a read overlap the other calls of its turn."`
	Timeout   Duration  `yaml:"timeout" doc:"How long a call may take or, with retries, each attempt. The default is 60s."`
	MaxResult Size      `yaml:"max_result" doc:"How much of a result the model is shown. The default is 64KiB."`
	Repair    *bool     `yaml:"repair" doc:"Decodes a number, boolean, array or object that arrived as a JSON string."`
	Strict    *bool     `yaml:"strict" doc:"Asks the API to constrain the model's input to the schema."`
	Price     Money     `yaml:"price" doc:"What each call that takes effect, or may have, is charged to the budgets, in US dollars. The default is 0."`
	Approve   *Approval `yaml:"approve" doc:"Makes a valid call wait for someone's decision: true, or a condition on the input. By default no call waits."`

	Offering
	Guards
}

// over returns s with what it leaves unstated taken from defaults.
func (s Settings) over(defaults Settings) Settings {
	for _, field := range reflect.VisibleFields(reflect.TypeFor[Settings]()) {
		if value := reflect.ValueOf(&s).Elem().FieldByIndex(field.Index); !field.Anonymous && value.IsZero() {
			value.Set(reflect.ValueOf(defaults).FieldByIndex(field.Index))
		}
	}
	return s
}

// configure applies an entry's settings, and the defaults, to one of its tools.
func (s *Toolset) configure(entry *Tool, tool *toolgate.Tool) error {
	entry = s.entryFor(entry, tool.Name)
	settings := entry.Settings.over(s.config.Defaults)
	// What a kind knows of its own effect is better than a default for all tools.
	tool.Effect = cmp.Or(toolgate.Effect(entry.Effect), tool.Effect, toolgate.Effect(settings.Effect))
	switch {
	case entry.runsCode(): // it times its scripts itself, and needs longer to clean up
	case tool.IsAgent(): // the default is for the tools that it uses, and the gate refuses a timeout of its own
		tool.Timeout = time.Duration(entry.Timeout)
	default:
		tool.Timeout = cmp.Or(time.Duration(settings.Timeout), tool.Timeout)
	}
	tool.MaxResult = cmp.Or(int(settings.MaxResult), tool.MaxResult)
	setIfStated(&tool.Parallel, settings.Parallel)
	setIfStated(&tool.Repair, settings.Repair)
	setIfStated(&tool.Strict, settings.Strict)
	if settings.Price != 0 {
		tool.Price = max(spend.USD(settings.Price), 0)
	}
	return errors.Join(
		settings.Approve.apply(s, tool),
		settings.Offering.apply(tool),
		s.guard(entry, settings.Guards, tool),
	)
}

func setIfStated[T any](field, stated *T) {
	if stated != nil {
		*field = *stated
	}
}

// An Effect says what running a tool can do.
type Effect string

var effects = []string{"read", "idempotent", "write"}

// UnmarshalText refuses any other word.
func (e *Effect) UnmarshalText(text []byte) error {
	if !slices.Contains(effects, string(text)) {
		return fmt.Errorf("%q is not an effect; %s", text, choices(string(text), effects))
	}
	*e = Effect(text)
	return nil
}

// JSONSchema describes the value for editors.
func (Effect) JSONSchema() *jsonschema.Schema {
	return &jsonschema.Schema{Enum: []any{effects[0], effects[1], effects[2]}}
}
