package config

import (
	"fmt"
	"math"
	"path/filepath"
	"strings"
	"time"

	"github.com/invopop/jsonschema"
	"go.yaml.in/yaml/v4"

	"github.com/toolgate/toolgate/spend"
)

// Positive is a whole number above zero, so that 0 means that it was not stated.
type Positive int

// UnmarshalText reads the number.
func (p *Positive) UnmarshalText(text []byte) error {
	n, err := parseCount(string(text), 1)
	*p = Positive(n)
	return err
}

// JSONSchema describes the value for editors.
func (Positive) JSONSchema() *jsonschema.Schema {
	return orVariable(&jsonschema.Schema{Type: "integer", Minimum: "1"})
}

// Money is an amount of US dollars. A stated 0 is [spend.Nothing], and so differs from an absent amount.
type Money spend.USD

// UnmarshalText reads the amount exactly.
func (m *Money) UnmarshalText(text []byte) error {
	amount, err := spend.ParseStated(string(text))
	*m = Money(amount)
	return err
}

// JSONSchema describes the value for editors.
func (Money) JSONSchema() *jsonschema.Schema { return anyType("number", "string") }

// A Duration is a positive length of time, written with its unit.
type Duration time.Duration

// UnmarshalText reads a duration such as 30s or 1h30m.
func (d *Duration) UnmarshalText(text []byte) error {
	length, err := time.ParseDuration(strings.ReplaceAll(string(text), " ", ""))
	if err != nil || length <= 0 {
		return fmt.Errorf("%q is not a length of time above zero: write it with a unit, like 500ms, 30s or 2m", text)
	}
	*d = Duration(length)
	return nil
}

// JSONSchema describes the value for editors.
func (Duration) JSONSchema() *jsonschema.Schema {
	return &jsonschema.Schema{Type: "string", Examples: []any{"30s", "2m"}}
}

// A Size is a positive number of bytes, with an optional unit.
type Size int

// UnmarshalText reads a size such as 2000, 64KiB or 1MB.
func (s *Size) UnmarshalText(text []byte) error {
	units := map[string]int{"": 1, "b": 1, "kb": 1e3, "mb": 1e6, "gb": 1e9, "kib": 1 << 10, "mib": 1 << 20, "gib": 1 << 30}
	lower := strings.ToLower(string(text))
	digits := strings.TrimRight(lower, "kmgib")
	n, err := parseCount(strings.TrimSpace(digits), 1)
	unit := units[lower[len(digits):]]
	if err != nil || unit == 0 || n > math.MaxInt/unit {
		return fmt.Errorf("%q is not a size above zero: write it like 2000, 64KiB or 1MB", text)
	}
	*s = Size(n * unit)
	return nil
}

// JSONSchema describes the value for editors.
func (Size) JSONSchema() *jsonschema.Schema { return anyType("integer", "string") }

// A Timezone is a zone of the IANA database.
type Timezone struct{ location *time.Location }

// Location returns nil if no zone was given.
func (z Timezone) Location() *time.Location { return z.location }

// UnmarshalText looks the zone up.
func (z *Timezone) UnmarshalText(text []byte) (err error) {
	if z.location, err = time.LoadLocation(string(text)); err != nil {
		return fmt.Errorf("%q is not a time zone: write it like Europe/Paris or UTC", text)
	}
	return nil
}

// JSONSchema describes the value for editors.
func (Timezone) JSONSchema() *jsonschema.Schema { return &jsonschema.Schema{Type: "string"} }

// A Path names a file. It is written relative to the config file.
type Path struct {
	Name string // as this process can open it
	at   Position
}

func (p *Path) decode(d *decoder, n *yaml.Node, key string) {
	d.scalar(n, key, func(text string) error {
		if !filepath.IsAbs(text) {
			text = filepath.Join(filepath.Dir(d.file), text)
		}
		*p = Path{text, d.at(n)}
		return nil
	})
}

// JSONSchema describes the value for editors.
func (Path) JSONSchema() *jsonschema.Schema { return &jsonschema.Schema{Type: "string"} }
