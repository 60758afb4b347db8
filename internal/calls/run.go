// Package calls is the gate for a program that has its own model and runs its own tools. The program
// asks before it runs a tool ([Run.Ask]), and reports afterwards ([Run.Report]). The calls API and the
// hook for Claude Code are two wire formats for those two steps.
//
// Verdicts come from an [external.Conversation], as they do at the gateway. But such a program never
// sends its conversation again, so the run's records must hold all that rules will read. They keep the
// results that some rule reads and, if a rule reads origin, the user's words and the trusted results.
package calls

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/internal/external"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/llm"
	"github.com/toolgate/toolgate/spend"
	"github.com/toolgate/toolgate/store"
)

// Errors for a request that does not fit its run. It has changed nothing.
var (
	ErrIDInUse     = errors.New("the run has a call of this id with another tool or input; give each call an id of its own")
	ErrNoCall      = errors.New("the run has no call of this id; ask before the tool runs")
	ErrNotAdmitted = errors.New("the call was not admitted, so it must not run")
)

// A Run is one conversation of a program, with all that its calls are judged under. Any number of
// processes may act on one at once.
type Run struct {
	Journal *external.Run
	Via     string // see [journal.Start.Via]
	Policy  *external.Policy
	Store   *store.Store

	Context toolgate.Context
	// Carried names the fields of the context that keep the value which the run last had, if it had one.
	Carried []string

	Meter *spend.Meter
	Scope spend.Scope // for the prices of tools

	// Checkpoints has the run hold checkpoints, for [external.Run.UseCheckpoint].
	Checkpoints bool

	// StatesUnknown says that the program chooses the status "unknown" itself, to say that a call may have
	// changed something. The same call then waits for a person, even if no setting names the tool.
	StatesUnknown bool

	Observe    bool // verdicts are recorded, and change no call or result
	RecordFull bool
	Retention  time.Duration
	Secret     string            // see [external.Conversation.Trace]
	Observer   toolgate.Observer // may be nil
	Log        *slog.Logger
}

// An Answer is what a program is told of a call or a result.
type Answer struct {
	Run     string          `json:"run"` // its id in the journal
	Verdict journal.Verdict `json:"verdict"`
	Faults  []journal.Fault `json:"faults"`
	// Message is for the model, in place of the result. If the call is pending, it says why.
	Message string `json:"message"`
	// Status says how the call ended, once it has.
	Status journal.Status `json:"status,omitempty"`

	// Records are those that the request added to the run.
	Records []journal.Record `json:"-"`
}

// Withheld is the verdict on a result that the model must not be shown.
const Withheld journal.Verdict = "withheld"

// A draft is what one request is about to append to its run, in one transaction.
type draft struct {
	journal.Extension
	conversation *external.Conversation // with the draft's records applied
	earlier      []journal.Record       // the run's own
	context      toolgate.Context
	now          time.Time
	refunds      external.Refunds
	unkept       []string // the texts that the request brings and the records lack
}

func (d *draft) add(record journal.Record) {
	record.Time = d.now
	d.conversation.Apply(record)
	d.Records = append(d.Records, record)
}

// addApplied takes records that the conversation has applied already.
func (d *draft) addApplied(records ...journal.Record) {
	for _, record := range records {
		record.Time = d.now
		d.Records = append(d.Records, record)
	}
}

// end gives a call a result in our own words.
func (d *draft) end(call *journal.Call, status journal.Status, text string) {
	if call.Verdict == journal.Pending {
		d.Release = append(d.Release, journal.BriefingName(call.ID))
	}
	d.add(journal.Record{Kind: journal.KindResult, Result: external.Ending(call, call.ID, status, text)})
}

// update appends what plan adds to a draft, and returns those records. Plan is called again, on a new
// draft, if another request appends first. Definitions has the tool that is to be judged, if any.
func (r *Run) update(ctx context.Context, definitions []llm.Tool, plan func(*draft) error) ([]journal.Record, error) {
	// A plan that adds nothing is never checked by the store, so it must begin from the latest records.
	if _, err := r.Journal.Read(ctx, nil); err != nil {
		return nil, err
	}
	var d *draft
	err := r.Journal.UpdateFolded(ctx, r.Policy, r.Secret, r.RecordFull, func(log journal.Log, conversation *external.Conversation) (journal.Extension, error) {
		if log.Length > 0 && log.Summary.Via != r.Via {
			return journal.Extension{}, fmt.Errorf("%w, and came in through the %s: %q", journal.ErrExists, log.Summary.Via, r.Journal.ID)
		}
		d = r.newDraft(ctx, log, conversation, definitions)
		if err := plan(d); err != nil {
			return journal.Extension{}, err
		}
		if err := d.conversation.ReadErr; err != nil && ctx.Err() == nil {
			r.Log.Error("the calls of other runs could not be read", "run", r.Journal.ID, "error", err)
		}
		d.refunds = d.conversation.MarkRefunds(d.Records)
		d.Records = r.Policy.WithMasked(d.Records, log.Records, d.unkept, r.Secret)
		r.finish(d, log)
		if !r.Checkpoints {
			return d.Extension, nil
		}
		err := r.Policy.AddCheckpoint(&d.Extension, log)
		return d.Extension, err
	})
	if err != nil {
		return nil, err
	}
	if err := d.refunds.Settle(ctx, r.Meter); err != nil {
		r.Log.Warn("a tool's price was not given back", "run", r.Journal.ID, "error", err)
	}
	r.show(ctx, d.Records)
	return d.Records, nil
}

func (r *Run) newDraft(ctx context.Context, log journal.Log, conversation *external.Conversation, definitions []llm.Tool) *draft {
	d := &draft{Extension: journal.Extension{Lifetime: r.Retention}, earlier: log.Records, context: toolgate.Context{}, now: time.Now()}
	maps.Copy(d.context, r.Context)
	for name, value := range log.State.Context {
		if slices.Contains(r.Carried, name) {
			d.context[name] = value
		}
	}
	d.conversation = conversation
	d.conversation.BeginRequest(definitions, toolgate.Call{Run: r.Journal.ID, Owner: r.Journal.Owner, Context: d.context, Now: d.now})
	d.conversation.ReadAllCallsFrom(ctx, r.Store.Indexes())
	return d
}

// finish puts a draft's records between the run's start, if that has changed, and its stop.
func (r *Run) finish(d *draft, log journal.Log) {
	if len(d.Records) == 0 {
		return
	}
	if log.Length == 0 || log.State.Policy != r.Policy.Name() || !sameContext(log.State.Context, d.context) {
		start := &journal.Start{Run: r.Journal.ID, Owner: r.Journal.Owner, Project: r.Policy.Project(), Via: r.Via, Policy: r.Policy.Name(), Context: d.context}
		d.Records = slices.Insert(d.Records, 0, journal.Record{Kind: journal.KindStart, Time: d.now, Start: start})
	}
	stop := &journal.Stop{Reason: journal.StopClient}
	d.conversation.CompleteStop(stop, log.Summary, d.Records)
	if len(stop.Pending) > 0 {
		stop.Reason = journal.StopApproval
	}
	d.add(journal.Record{Kind: journal.KindStop, Stop: stop})
}

func sameContext(a, b toolgate.Context) bool {
	if len(a) == 0 && len(b) == 0 {
		return true
	}
	first, _ := json.Marshal(a) // a context that is not JSON is never recorded
	second, _ := json.Marshal(b)
	return bytes.Equal(first, second)
}

func (r *Run) show(ctx context.Context, records []journal.Record) {
	if r.Observer == nil || len(records) == 0 {
		return
	}
	watcher := r.Observer(ctx, r.Journal.ID, r.Journal.Owner)
	defer watcher.Done()
	for _, record := range records {
		watcher.Event(record)
	}
}

// A Prompt is a message that the model was given in the user's role.
type Prompt struct {
	Text string
	// Injected says that no person wrote the text. HasAttachments says that it came with files.
	Injected, HasAttachments bool
}

// Hear records a prompt, if rules read origin or the run is recorded in full.
func (r *Run) Hear(ctx context.Context, prompt Prompt) error {
	if !r.keepsUsersWords() {
		return nil
	}
	_, err := r.update(ctx, nil, func(d *draft) error {
		r.hear(d, prompt)
		return nil
	})
	return err
}

func (r *Run) keepsUsersWords() bool { return r.Policy.ReadsOrigin() || r.RecordFull }

func (r *Run) hear(d *draft, prompt Prompt) {
	if prompt.Injected {
		d.addApplied(d.conversation.HearOutsider(prompt.Text))
	} else {
		d.addApplied(d.conversation.HearUser(prompt.Text)...)
	}
	if prompt.HasAttachments {
		d.addApplied(d.conversation.HearOutsider("(attachments)"))
	}
	if r.RecordFull && !llm.IsBlank(prompt.Text) {
		d.add(journal.Record{Kind: journal.KindMessage, Content: llm.Content{llm.Text(prompt.Text)}})
	}
}
