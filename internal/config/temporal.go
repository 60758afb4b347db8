package config

import (
	"cmp"
	"os"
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
