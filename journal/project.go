package journal

import "errors"

// ErrOtherProject means that a run belongs to another project than the caller's.
var ErrOtherProject = errors.New("the run belongs to another project")

// A Project is one set of tools, contracts and caps. Several projects can share a store, so a run
// records the project that began it, and no other project can go on with it.
//
// The zero value is no project. Any caller can go on with a run that has no project, and a caller
// that has no project can go on with any run.
type Project struct {
	ID string `json:"id"`
	// Config is the path of the project's config file, if it has one, on the machine where the
	// run began. It is not part of the project's identity.
	Config string `json:"config,omitempty"`
}

// Excludes reports whether p and other are two different projects.
func (p Project) Excludes(other Project) bool {
	return p.ID != "" && other.ID != "" && p.ID != other.ID
}
