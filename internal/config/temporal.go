package config

import (
	"os"

	"github.com/toolgate/toolgate/journal"
)

// Temporal says where a config's runs are queued. The server is named by Temporal's own settings.
type Temporal struct {
	source

	TaskQueue string `yaml:"task_queue" doc:"The task queue of this project's workers. The default is toolgate- followed by the project's id."`
}

// UsesTemporal reports whether submitted runs go to Temporal.
func (c *Config) UsesTemporal() bool { return c.Temporal != nil || os.Getenv("TEMPORAL_ADDRESS") != "" }

// TaskQueue returns the queue that the config names, or else the default queue of a project.
func (c *Config) TaskQueue(project journal.Project) string {
	if c.Temporal != nil && c.Temporal.TaskQueue != "" {
		return c.Temporal.TaskQueue
	}
	return "toolgate-" + project.ID
}
