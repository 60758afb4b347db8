package toolgate

import (
	"context"

	"github.com/toolgate/toolgate/internal/mediatype"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/llm"
	"github.com/toolgate/toolgate/spend"
)

// A Store keeps runs and what they spent. Package store has SQLite and PostgreSQL.
type Store interface {
	Journal() journal.Store
	Ledger() spend.Ledger
}

// NewMemoryStore returns a Store that lasts as long as the process, for agents to share.
// It forgets the longest-resting runs past [journal.DefaultMemoryLimit].
func NewMemoryStore() Store {
	ledger := spend.NewMemoryLedger()
	return memoryStore{&journal.Memory{OnForget: ledger.Forget}, ledger}
}

type memoryStore struct {
	journal *journal.Memory
	ledger  *spend.MemoryLedger
}

func (m memoryStore) Journal() journal.Store { return m.journal }
func (m memoryStore) Ledger() spend.Ledger   { return m.ledger }

// An Approver decides a pending call on the spot, for example by asking at a terminal. It need
// not set the decision's ID. If it returns [ErrApproval], the call is left waiting.
type Approver func(ctx context.Context, call journal.Call) (Decision, error)

// A RunOption sets something for one run.
type RunOption func(*runOptions)

type runOptions struct {
	id          string
	mode        journal.Mode
	owner       string
	project     journal.Project
	context     Context
	tools       []Tool
	budgets     []spend.Budget
	approver    Approver
	observer    Observer
	attachments llm.Content
	pause       func() bool
	admit       func(records []Event) error // may refuse a run once its lease is held
}

func newRunOptions(options []RunOption) *runOptions {
	o := new(runOptions)
	for _, option := range options {
		option(o)
	}
	return o
}

// RunID names a new run. It is [journal.ErrExists] if the id is taken. By default, ids are random.
func RunID(id string) RunOption {
	return func(o *runOptions) { o.id, o.mode = id, journal.Create }
}

// Resume goes on with an earlier run, from wherever it stopped. The prompt may then be empty.
// A prompt denies the calls that are waiting for approval, and drops those that have not started.
func Resume(id string) RunOption {
	return func(o *runOptions) { o.id, o.mode = id, journal.Resume }
}

// Conversation is [Resume] if the run exists, and [RunID] if it does not.
func Conversation(id string) RunOption {
	return func(o *runOptions) { o.id, o.mode = id, journal.CreateOrResume }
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
