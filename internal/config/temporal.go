package config

import (
	"cmp"
	"encoding/json"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/toolgate/toolgate"
)

// Temporal says where a config's runs are queued. The server is named by Temporal's own settings.
type Temporal struct {
	source

	TaskQueue string `yaml:"task_queue" doc:"The task queue of this config's workers, which no other config may use. The default is toolgate."`
}

// UsesTemporal reports whether submitted runs go to Temporal.
func (c *Config) UsesTemporal() bool { return c.Temporal != nil || os.Getenv("TEMPORAL_ADDRESS") != "" }

// TaskQueue returns the queue of the config's runs and workers.
func (c *Config) TaskQueue() string {
	return cmp.Or(cmp.Or(c.Temporal, &Temporal{}).TaskQueue, "toolgate")
}

// LineContext returns base with the fields of a batch's line set in it, typed as the contracts
// declare. A heading such as "Customer" sets the field "customer", and does not leave it at base's value.
func (c *Config) LineContext(base toolgate.Context, fields map[string]json.RawMessage) (toolgate.Context, error) {
	if len(fields) == 0 {
		return base, nil
	}
	values := maps.Clone(base)
	known := slices.Concat(c.program.MissingContext(nil), slices.Sorted(maps.Keys(base)))
	for _, key := range slices.Sorted(maps.Keys(fields)) {
		raw := fields[key]
		if i := slices.IndexFunc(known, func(name string) bool { return strings.EqualFold(name, key) }); i >= 0 && !slices.Contains(known, key) {
			key = known[i]
		}
		if err := c.setContext(values, key, raw); err != nil {
			return nil, err
		}
	}
	return values, nil
}
