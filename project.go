package toolgate

import (
	"fmt"

	"github.com/toolgate/toolgate/journal"
)

// InProject sets the project of one run, in place of [Config.Project]. It is for [Prepare] and
// [Gate.Open], which have no Config.
func InProject(project journal.Project) RunOption {
	return func(o *runOptions) { o.project = project }
}

// checkProject refuses to go on with a run that another project began, since the run would get
// the wrong tools, contracts and caps.
func checkProject(records []Event, caller journal.Project) error {
	if len(records) == 0 || records[0].Start == nil {
		return nil
	}
	start := records[0].Start
	if !start.Project.Excludes(caller) {
		return nil
	}
	origin := ""
	if start.Project.Config != "" {
		origin = ", with the config " + start.Project.Config
	}
	return fmt.Errorf("%w: %s began in the project %q%s, and this is the project %q",
		journal.ErrOtherProject, start.Run, start.Project.ID, origin, caller.ID)
}
