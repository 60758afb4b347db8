package calls

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/toolgate/toolgate/guard"
	"github.com/toolgate/toolgate/internal/external"
	"github.com/toolgate/toolgate/internal/feedback"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/llm"
	"github.com/toolgate/toolgate/spend"
)

// The rules under which an answer refuses a call, beside those of [external].
const (
	RuleDenied   = "denied"   // a person denied it
	RuleFinished = "finished" // its result has been reported, so it must not run again
)

// A Call is one that a program is about to run.
type Call struct {
	llm.ToolUse
	Schema json.RawMessage // may be nil

	// UserMessages has the latest things that the user wrote, oldest first. Those that the run has
	// heard already are passed over.
	UserMessages []string

	// AsksUser says that the program puts a pending call to its own user, and runs it if they agree. We
	// are not told of the decision, so such a call is recorded as admitted, and counts until it is
	// known not to have run.
	AsksUser bool
	// PromptID is the program's name for the user's turn. See [Run.WithdrawDeclined].
	PromptID string
}

// Ask judges a call and records the verdict, as one step across processes. Asked about the same id
// again, it gives the present verdict; a call that was approved meanwhile is judged once more.
func (r *Run) Ask(ctx context.Context, call Call) (Answer, error) {
	call.Input = llm.SafeInput(call.Input)
	var definitions []llm.Tool
	if call.Schema != nil {
		definitions = []llm.Tool{llm.NewTool(call.Name, "", call.Schema, nil)}
	}
	q := &question{Run: r, call: call}
	var slot journal.Slot // a copy, since the next request goes on with the conversation
	records, err := r.update(ctx, definitions, func(d *draft) error {
		err := q.plan(ctx, d)
		if err == nil {
			slot = *d.conversation.State.Direct(call.ID)
		}
		return err
	})
	isAdmitted := err == nil && len(records) > 0 && slot.Started()
	if err := q.admission.Settle(ctx, isAdmitted); err != nil {
		r.Log.Warn("a tool's price was not settled", "run", r.Journal.ID, "error", err)
	}
	if err != nil {
		return Answer{}, err
	}
	answer := presentVerdict(&slot)
	answer.Run, answer.Records = r.Journal.ID, records
	return answer, nil
}

// A question is one use of [Run.Ask]. It holds what must be taken only once, however often the call is judged.
type question struct {
	*Run
	call      Call
	drafts    int
	admission external.Admission
}

func (q *question) plan(ctx context.Context, d *draft) error {
	q.drafts++
	q.admission.BeginDraft(q.Policy, &d.Extension, q.drafts == 1)
	switch slot := d.conversation.State.Direct(q.call.ID); {
	case slot == nil:
		q.hearNewMessages(d)
	case !slot.Is(q.call.ToolUse):
		return ErrIDInUse
	case slot.Result != nil, slot.Started(), slot.Pending():
		return nil
	case !slot.Decision.Approved:
		d.end(slot.Call, journal.StatusDenied, feedback.Denied(slot.Decision.Reason))
		return nil
	}
	verdict, err := q.judge(ctx, d)
	if err != nil {
		return err
	}
	if verdict.Verdict == journal.Pending {
		briefing, _ := json.Marshal(q.briefing(d)) // it has only text
		d.Hold = map[string][]byte{journal.BriefingName(verdict.ID): briefing}
	}
	d.add(journal.Record{Kind: journal.KindCall, Call: verdict})
	if verdict.Verdict == journal.Refused {
		d.end(verdict, journal.StatusRefused, feedback.Refused(verdict.Faults))
	}
	return nil
}

func (q *question) hearNewMessages(d *draft) {
	if !q.keepsUsersWords() {
		d.unkept = q.call.UserMessages
		return
	}
	for _, text := range d.conversation.Unheard(q.call.UserMessages) {
		q.hear(d, Prompt{Text: text})
	}
}

func (q *question) judge(ctx context.Context, d *draft) (*journal.Call, error) {
	d.conversation.Declare(q.call.Name)
	verdict := new(d.conversation.Judge(q.call.ToolUse))
	asksUser := verdict.Verdict == journal.Pending && q.call.AsksUser && !q.Observe
	if verdict.Verdict == journal.Admitted || asksUser || q.Observe {
		if err := q.takeRate(ctx, verdict); err != nil {
			return nil, err
		}
	}
	if q.Observe || asksUser && verdict.Verdict == journal.Pending {
		verdict.Overrule()
		verdict.External.AskedUser = asksUser
	}
	if verdict.Verdict != journal.Admitted {
		return verdict, nil
	}
	err := q.takePrice(ctx, d, verdict)
	if errors.Is(err, spend.ErrBudget) {
		verdict.External = &journal.External{}
		external.Refuse(verdict, external.RuleBudget, err.Error())
		return verdict, nil
	}
	verdict.External.Anchor, verdict.External.PromptID = q.anchor(), q.call.PromptID
	return verdict, err
}

// anchor has the run's id in it, since programs often number their calls from 1.
func (q *question) anchor() string { return q.Journal.ID + " " + q.call.ID }

// takeRate refuses a call that is over its tool's rate limit.
func (q *question) takeRate(ctx context.Context, verdict *journal.Call) error {
	_, err := q.admission.TakeRates(ctx, q.Store, []llm.ToolUse{q.call.ToolUse})
	if errors.Is(err, guard.ErrStartLog) {
		return err
	}
	if err != nil {
		external.Refuse(verdict, external.RuleRate, err.Error())
	}
	return nil
}

func (q *question) takePrice(ctx context.Context, d *draft, verdict *journal.Call) error {
	price := d.conversation.Price(verdict.Tool)
	if price == 0 {
		return nil
	}
	scope := q.Scope
	scope.Context = d.context
	account, err := q.Meter.Open(ctx, scope)
	if err != nil {
		return err
	}
	return q.admission.TakePrice(ctx, account, 0, verdict, price)
}

// briefing returns what an approver needs to know, as far as the request and the run have it.
func (q *question) briefing(d *draft) journal.Briefing {
	briefing := d.conversation.Briefing(d.earlier)
	if messages := q.call.UserMessages; len(messages) > 0 {
		briefing.UserMessage = messages[len(messages)-1]
	}
	return external.Shortened(briefing)
}

// presentVerdict returns the answer for a call as it now stands in its run.
func presentVerdict(slot *journal.Slot) Answer {
	call, result := slot.Call, slot.Result
	switch {
	case result == nil && (call.Verdict == journal.Pending || call.External.AskedUser):
		return Answer{Verdict: journal.Pending, Faults: call.Faults, Message: call.Reason}
	case result == nil:
		return Answer{Verdict: journal.Admitted}
	}
	answer := Answer{Verdict: journal.Refused, Status: result.Status, Message: result.Text()}
	mayRepeat := call.Effect == journal.Read || call.Effect == journal.Idempotent
	switch {
	case result.Status == journal.StatusRefused:
		answer.Faults = result.Faults
	case result.Status == journal.StatusDenied:
		answer.Faults = []journal.Fault{{Rule: RuleDenied, Message: answer.Message}}
	case result.Status == journal.StatusFailed && external.IsRefunded(call, result.Status): // another try must be paid for
		answer.Message = "The call of this id failed, and its price was given back. Try it again under a new id."
		answer.Faults = []journal.Fault{{Rule: RuleFinished, Message: answer.Message}}
	case result.Status != journal.StatusNotRun && mayRepeat:
		answer.Verdict, answer.Message = journal.Admitted, ""
	default:
		answer.Message = "The call of this id has ended already, as " + string(result.Status) + ", and was not run again."
		answer.Faults = []journal.Fault{{Rule: RuleFinished, Message: answer.Message}}
	}
	return answer
}

// CheckName refuses a call's id, or a tool's name, that is empty or is not fit to be shown.
func CheckName(member, name string) error {
	const longest = 200
	if err := journal.CheckName(name, longest); err != nil {
		return fmt.Errorf("%s: %w", member, err)
	}
	return nil
}
