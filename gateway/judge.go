package gateway

import (
	"bytes"
	"context"
	"hash/maphash"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/gateway/internal/recall"
	"github.com/toolgate/toolgate/internal/feedback"
	"github.com/toolgate/toolgate/internal/wire/rawjson"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/llm"
)

const notRunText = "Not run, because another call of this turn was refused. Make this call again if it is still needed."

// demands are what a client asks of a turn, and the API may not guarantee.
type demands struct {
	legacy   bool // one call at most, and it has no id
	mustCall bool
	tool     string // the one to call
}

// A turn is a reply that has been judged.
type turn struct {
	reply    *llm.Reply // as the client is to get it
	original llm.Content
	edited   bool
	verdicts []journal.Call

	faults   []string    // nil if the turn may be delivered
	feedback llm.Content // what the model is told otherwise
}

func isCall(b llm.Block) bool { return b.Type() == "tool_use" }

func isServerCall(b llm.Block) bool { return strings.HasSuffix(b.Type(), "_tool_use") }

// bind compiles the request's tools with the contracts.
func (x *exchange) bind() *failure {
	x.rules = x.policy.binder.Bind(x.declared)
	if len(x.declared) > 0 {
		x.noteUnmatched()
	}
	switch {
	case x.rules.Err == nil:
	case x.policy.Observe:
		x.log.Warn("the request's tools cannot all be checked", "key", x.key.Name, "error", x.rules.Err)
	default:
		return refusal(http.StatusBadRequest, "invalid_tools", "the request's tools cannot be checked: %v", x.rules.Err)
	}
	return nil
}

// withhold reports whether a result that broke its contract is to be replaced.
func (x *exchange) withhold(tool string, faults []toolgate.Fault) bool {
	x.noteFaults("result", tool, faults)
	return !x.policy.Observe
}

// decide judges a reply and, if it passes, records it. The two are one step for the run: if another
// request records first, on any instance, the reply is judged again in the light of that.
func (x *exchange) decide(ctx context.Context, reply *llm.Reply) (*turn, *failure) {
	if reply.StopReason == llm.StopSchemaFailed && x.client.openAI {
		return nil, upstreamFailure(&llm.Error{Message: "the API could not hold the reply to its schema", Retryable: true})
	}
	if !x.policy.Observe && sharesAnID(reply.Content) {
		return nil, upstreamFailure(&llm.Error{Message: "the reply's tool calls do not have distinct ids", Retryable: true})
	}
	if len(x.hidden) > 0 || slices.ContainsFunc(reply.Content, isCall) {
		defer x.commits.lock(x.run.ID)()
	}
	for {
		t := x.judge(reply)
		if t.faults != nil {
			x.forget(t)
			x.noteVerdicts(t)
			return t, nil
		}
		answer := recall.Answer{Hidden: x.hidden, Final: t.original, Shown: x.format.shown(t.reply.Content), Counted: x.policy.binder.ReadsHistory()}
		if len(x.hidden) > 0 || x.client.openAI {
			answer.Final = sendable(answer.Final)
		}
		committed, err := x.run.Commit(ctx, answer, x.config.Retention)
		if committed {
			x.noteVerdicts(t)
			return t, nil
		}
		if x.forget(t); err == nil {
			err = x.run.CatchUp(ctx, x.past)
		}
		if err != nil {
			return nil, unavailable(err)
		}
	}
}

func sharesAnID(content llm.Content) bool {
	var ids []string
	for _, block := range content {
		if isCall(block) {
			ids = append(ids, rawjson.Value(block).Get("id").Text())
		}
	}
	slices.Sort(ids)
	return len(slices.Compact(ids)) != len(ids)
}

// forget takes back the calls of a turn that is not delivered.
func (x *exchange) forget(t *turn) {
	for _, verdict := range t.verdicts {
		if verdict.Verdict != journal.Refused || x.policy.Observe {
			x.past.Withdraw(verdict.ID)
		}
	}
}

func (x *exchange) judge(reply *llm.Reply) *turn {
	t := &turn{reply: new(*reply), original: x.deliverable(reply)}
	t.reply.Content, t.edited = slices.Clone(t.original), len(t.original) != len(reply.Content)
	refused := false
	for i, block := range t.original {
		use, ok := block.ToolUse()
		if !ok {
			continue
		}
		verdict := x.check(use, block)
		if t.verdicts = append(t.verdicts, verdict); verdict.Verdict == journal.Refused && !x.policy.Observe {
			refused = true
			continue
		}
		// The client gets the input that was checked, which has its own names where the API's differed.
		if verdict.Sent != nil && (x.client.openAI || !x.policy.Observe) {
			use.Input, t.edited = verdict.Input, true
			t.reply.Content[i] = llm.Block(rawjson.Value(block).With(rawjson.Member{Name: "input", Value: use.Input}))
		}
		x.past.Called(use)
	}
	if refused {
		t.refuse(reply)
	} else if x.mustCall && !x.policy.Observe && reply.StopReason == llm.StopEndTurn && !slices.ContainsFunc(reply.Content, isServerCall) {
		t.faults, t.feedback = []string{"- no tool was called, though tool_choice requires one"}, llm.Content{llm.Text("System: Answer by calling a tool.")}
	}
	return t
}

// deliverable leaves out the calls that must not be run: those of a reply that did not stop in
// order to make them, which may be cut short, and any past the one that a legacy client can take.
func (x *exchange) deliverable(reply *llm.Reply) llm.Content {
	first := slices.IndexFunc(reply.Content, isCall)
	switch {
	case first < 0, x.policy.Observe && !x.client.openAI:
		return reply.Content
	case reply.StopReason != llm.StopToolUse:
		return slices.DeleteFunc(slices.Clone(reply.Content), isCall)
	case x.legacy:
		return reply.Content[:first+1]
	}
	return reply.Content
}

func (x *exchange) check(use llm.ToolUse, block llm.Block) journal.Call {
	switch {
	case x.tool != "" && use.Name != x.tool:
		fault := toolgate.Fault{Rule: "tool-choice", Message: "the tool to call is " + x.tool}
		return journal.Call{ID: use.ID, Tool: use.Name, Input: use.Input, Verdict: journal.Refused, Faults: []toolgate.Fault{fault}}
	case !x.rules.Declares(use.Name) && x.isOfToolset(block):
		return x.past.CheckLogged(use)
	}
	return x.past.Check(use)
}

// isOfToolset recognises a call to one of a set of tools that the API defines, and so has no definition here.
func (x *exchange) isOfToolset(call llm.Block) bool {
	set := rawjson.Value(call).Get("toolset_name").Bytes()
	return len(set) > 0 && slices.ContainsFunc(x.declared, func(tool llm.Tool) bool {
		return bytes.HasPrefix(rawjson.Value(tool).Get("type").Bytes(), slices.Concat(set, []byte("_toolset")))
	})
}

// refuse answers every call of the reply, so that the conversation stays valid.
func (t *turn) refuse(reply *llm.Reply) {
	for i, use := range reply.Content.ToolUses() {
		text := notRunText
		if i < len(t.verdicts) && t.verdicts[i].Verdict == journal.Refused {
			text = feedback.Refused(t.verdicts[i].Faults)
			for _, fault := range t.verdicts[i].Faults {
				t.faults = append(t.faults, "- "+use.Name+" ("+fault.Rule+"): "+fault.String())
			}
		}
		t.feedback = append(t.feedback, llm.ToolResult{ID: use.ID, Text: text, IsError: true}.Block())
	}
}

// runLocks has this instance's requests of one run commit in turn, so that they do not keep overtaking each other.
type runLocks [1024]sync.Mutex

var lockSeed = maphash.MakeSeed()

func (l *runLocks) lock(run string) (unlock func()) {
	mu := &l[maphash.String(lockSeed, run)%uint64(len(l))]
	mu.Lock()
	return mu.Unlock
}
