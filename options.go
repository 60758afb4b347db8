package toolgate

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/internal/mediatype"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/llm"
	"github.com/toolgate/toolgate/spend"
)

// An Approver decides a pending call on the spot, for example by asking at a terminal. It need
// not set the decision's ID. If it returns [ErrApproval], the call is left waiting.
type Approver func(ctx context.Context, call journal.Call) (Decision, error)

// A RunOption sets something for one run. To give one to a function that cannot apply it is an error.
type RunOption func(*runOptions)

type runOptions struct {
	id           string
	mode         journal.Mode
	owner        string
	project      journal.Project
	context      Context
	tools        []Tool
	budgets      []spend.Budget
	model        string
	approver     Approver
	observer     Observer
	attachments  llm.Content
	ownWords     int // how many bytes at the end of the prompt toolgate wrote
	pause        func() bool
	precondition func(records []Event) error // may refuse a run once its lease is held
}

func newRunOptions(options []RunOption) *runOptions {
	o := new(runOptions)
	for _, option := range options {
		option(o)
	}
	return o
}

// given returns the names of the options that have set something.
func (o *runOptions) given() []string {
	var names []string
	add := func(name string, isSet bool) {
		if isSet {
			names = append(names, name)
		}
	}
	add("RunID", o.mode == journal.Create && o.id != "")
	add("Resume", o.mode == journal.Resume && o.precondition == nil)
	add("Conversation", o.mode == journal.CreateOrResume)
	add("Finish", o.precondition != nil)
	add("Owner", o.owner != "")
	add("InProject", o.project != journal.Project{})
	add("WithContext", o.context != nil)
	add("WithTools", len(o.tools) > 0)
	add("WithBudgets", len(o.budgets) > 0)
	add("NoteModel", o.model != "")
	add("WithApprover", o.approver != nil)
	add("WithObserver", o.observer != nil)
	add("Attach", len(o.attachments) > 0)
	add("PauseWhen", o.pause != nil)
	return names
}

// reject returns an error if any of the named options was given to a function that would ignore it.
func (o *runOptions) reject(function string, names ...string) error {
	unusable := slices.DeleteFunc(o.given(), func(name string) bool { return !slices.Contains(names, name) })
	return cannotApply(function, unusable)
}

// ownerOnly returns the owner that the options name, for a function that can apply no other option.
func ownerOnly(function string, options []RunOption) (string, error) {
	o := newRunOptions(options)
	unusable := slices.DeleteFunc(o.given(), func(name string) bool { return name == "Owner" })
	return o.owner, cannotApply(function, unusable)
}

func cannotApply(function string, settings []string) error {
	if len(settings) == 0 {
		return nil
	}
	return fmt.Errorf("%s cannot apply %s", function, strings.Join(settings, ", "))
}

// RunID names a new run. It is [journal.ErrExists] if the id is taken. By default, ids are random.
func RunID(id string) RunOption {
	return func(o *runOptions) { o.id, o.mode = id, journal.Create }
}

// Resume goes on with an earlier run, from wherever it stopped. The prompt may then be empty.
// A prompt denies the calls that are waiting for approval, and drops those that have not started.
//
// A call that was already approved still runs, unless it is a sub-agent's. With no prompt, a run that
// is done returns the same answer, one that met a limit on turns gets as many again, and one whose
// reply was cut off asks the model to go on.
func Resume(id string) RunOption {
	return func(o *runOptions) { o.id, o.mode = id, journal.Resume }
}

// Conversation is [Resume] if the run exists, and [RunID] if it does not.
func Conversation(id string) RunOption {
	return func(o *runOptions) { o.id, o.mode = id, journal.CreateOrResume }
}

// Finish is [Resume] for a caller that may be repeating itself, such as a queue's worker. If the
// run has ended (see [journal.StopReason.Ended]), its result is returned, without Usage, and
// nothing is asked or recorded: a run that reached its turn limit gets no more turns.
func Finish(id string) RunOption {
	return func(o *runOptions) { o.id, o.mode, o.precondition = id, journal.Resume, unlessEnded }
}

// Owner says whose run this is. Under any other owner, it is not found.
func Owner(name string) RunOption { return func(o *runOptions) { o.owner = name } }

// WithContext gives contracts and handlers what the host knows. It is recorded with the run,
// and a resume reuses it unless given another.
func WithContext(values Context) RunOption { return func(o *runOptions) { o.context = values } }

// WithTools offers further tools. Give them again on a resume.
func WithTools(tools ...Tool) RunOption {
	return func(o *runOptions) { o.tools = append(o.tools, tools...) }
}

// WithBudgets adds caps, such as a named budget for this customer. They are recorded with the
// run, and a resume reuses them unless given others.
func WithBudgets(budgets ...spend.Budget) RunOption {
	return func(o *runOptions) { o.budgets = append(o.budgets, budgets...) }
}

// NoteModel records, as [journal.Start.Model], that the agent's model was chosen for this run. It
// changes no request: it tells the program that resumes the run which agent to make.
func NoteModel(name string) RunOption { return func(o *runOptions) { o.model = name } }

// PauseWhen stops the run with [StopPaused] if pause returns true. It is asked before each turn,
// a sub-agent's too, when no reply or call of that agent is in progress, so nothing that was paid
// for is lost. It may be called from several goroutines.
func PauseWhen(pause func() bool) RunOption { return func(o *runOptions) { o.pause = pause } }

// InProject sets the project of one run, in place of [Config.Project]. It is for [Prepare] and
// [Gate.Open], which have no Config.
func InProject(project journal.Project) RunOption {
	return func(o *runOptions) { o.project = project }
}

// WithObserver watches this run or session, in place of [Config.Observer].
func WithObserver(observer Observer) RunOption {
	return func(o *runOptions) { o.observer = observer }
}

// WithApprover decides this run's pending calls, in place of [Config.Approver].
func WithApprover(approver Approver) RunOption {
	return func(o *runOptions) { o.approver = approver }
}

// Attach adds images, documents or other blocks to the prompt. An image is labelled by its bytes.
func Attach(blocks ...llm.Block) RunOption {
	return func(o *runOptions) {
		for _, block := range blocks {
			o.attachments = append(o.attachments, mediatype.Relabel(block))
		}
	}
}
