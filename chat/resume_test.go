package chat_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/chat"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/spend"
	"github.com/toolgate/toolgate/toolgatetest"
)

func TestResumeAfterApprovalAndInput(t *testing.T) {
	var paid, ran []string
	srv := toolgatetest.New(t, calls("pay", `{"to":"ann"}`), says(fenced("one", "two", "three")), says("TERMINATE"), says("Bye. TERMINATE"))
	proxy := chat.UserProxy("a", chat.OnTerminate, "pay")
	proxy.Code = fakeCode(&ran, toolgate.NeedsApproval())
	config := pair(proxy, thinker("b", srv.Model(), payTool(&paid, toolgate.NeedsApproval())))
	config.Store = toolgate.NewMemoryStore()

	result := run(t, build(t, config), "go", toolgate.RunID("r"))
	if _, err := build(t, config).Run(t.Context(), "hurry", toolgate.Resume("r")); err == nil || !strings.Contains(err.Error(), "not waiting for a message") {
		t.Errorf("a message during an approval: %v", err)
	}
	if state, err := journal.Load(t.Context(), config.Store.Journal(), "r", ""); err != nil || state.Stop.Reason != toolgate.StopApproval {
		t.Errorf("the refused message changed the run: %+v, %v", state.Stop, err)
	}
	for _, approved := range []bool{true, true, false} {
		if result.Stop != toolgate.StopApproval {
			t.Fatalf("stopped with %s", result.Stop)
		}
		c := build(t, config)
		if err := c.Decide(t.Context(), "r", toolgate.Decision{ID: result.Pending[0].ID, Approved: approved}); err != nil {
			t.Fatal(err)
		}
		result = run(t, c, "", toolgate.Resume("r"))
	}
	if got := heard(srv.Requests()[2]); !slices.Equal(paid, []string{"ann"}) || !slices.Equal(ran, []string{"one"}) || !strings.Contains(got, "one\nThe call was denied") {
		t.Errorf("paid %q, ran %q; the model heard %q", paid, ran, got)
	}
	for _, answer := range []string{"", "thanks", "exit"} {
		if result.Stop != toolgate.StopInput {
			t.Fatalf("stopped with %s", result.Stop)
		}
		result = run(t, build(t, config), answer, toolgate.Resume("r"))
	}
	if result.Stop != toolgate.StopDone || result.Summary != "Bye." || !slices.Equal(result.HumanInputs, []string{"thanks", "exit"}) {
		t.Errorf("got %+v", result)
	}
}

func TestOneBudgetCoversTheChoiceOfSpeakers(t *testing.T) {
	srv := toolgatetest.NewFunc(t, func(*toolgatetest.Request) toolgatetest.Reply { return says("b") })
	c := build(t, group(chat.Group{}, 4, parrot("a"), thinker("b", srv.Model())))
	first := run(t, c, "hi", toolgate.WithBudgets(spend.Budget{ModelCalls: 3}))
	if first.Stop != toolgate.StopBudget || len(srv.Requests()) != 3 {
		t.Fatalf("stopped with %s after %d requests", first.Stop, len(srv.Requests()))
	}
	result := run(t, c, "", toolgate.Resume(first.Run), toolgate.WithBudgets(spend.Budget{ModelCalls: 6}))
	expect(t, result, chat.MaxTurns, "a: hi | b: b | b: b | b: b")
}

func TestResumingSomethingElseIsRefused(t *testing.T) {
	config := pair(parrot("a"), parrot("b"), parrot("c"))
	config.Store = toolgate.NewMemoryStore()
	run(t, build(t, config), "hi", toolgate.RunID("chat"))
	agent, _ := toolgate.NewAgent(toolgate.Config{Model: ownModel{}, Store: config.Store})
	if _, err := agent.Run(t.Context(), "hi", toolgate.RunID("agent")); err != nil {
		t.Fatal(err)
	}
	config.Conversations[0].To = "c"
	for id, want := range map[string]string{"chat": "configuration has changed", "agent": "not a chat", "none": "no such run"} {
		if _, err := build(t, config).Run(t.Context(), "", toolgate.Resume(id)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v", id, err)
		}
	}
}

// A dyingStore stands for a process that is killed: after some appends, nothing more is stored.
type dyingStore struct {
	toolgate.Store
	left int
}

type dyingJournal struct {
	journal.Store
	of *dyingStore
}

type dyingLease struct {
	journal.Lease
	of *dyingStore
}

var errKilled = errors.New("killed")

func (s *dyingStore) Journal() journal.Store { return dyingJournal{s.Store.Journal(), s} }

func (j dyingJournal) Acquire(ctx context.Context, run, owner string, mode journal.Mode) (journal.Lease, []journal.Record, error) {
	lease, records, err := j.Store.Acquire(ctx, run, owner, mode)
	return dyingLease{lease, j.of}, records, err
}

func (l dyingLease) Append(ctx context.Context, records []journal.Record) error {
	if l.of.left--; l.of.left < 0 {
		return errKilled
	}
	records = slices.Clone(records)
	for i := range records { // so that a resume need not wait for an interrupted write's timeout
		records[i].Time = records[i].Time.Add(-time.Hour)
	}
	return l.Lease.Append(ctx, records)
}

// An office is a chat with a step of nearly every kind, and what it has done to the world.
type office struct {
	config    chat.Config
	srv       *toolgatetest.Server
	paid, ran []string
}

func newOffice(t *testing.T, store toolgate.Store) *office {
	o := new(office)
	o.srv = toolgatetest.NewFunc(t, func(req *toolgatetest.Request) toolgatetest.Reply {
		switch who, turn := req.System.Text(), req.Turn(); {
		case strings.HasPrefix(who, "You choose"):
			return says([]string{"clerk", "clerk", "shell", "boss", "user", "clerk"}[turn])
		case who == "clerk" && turn == 0:
			return calls("pay", `{"to":"ann"}`).Call("pay", `{"to":"bob"}`)
		case who == "clerk" && turn == 1:
			return says(fenced("one", "two"))
		case who == "lawyer" && turn == 0:
			return calls("pay", `{"to":"court"}`)
		case who == "lawyer":
			return says("It is legal.")
		}
		return says("All done. TERMINATE")
	})
	model := o.srv.Model()
	boss := chat.Agent{Name: "boss", Nested: []chat.Nested{{Conversations: []chat.Conversation{{From: "boss", To: "lawyer"}}}}}
	o.config = group(chat.Group{}, 20, chat.UserProxy("user", chat.Always), thinker("clerk", model, payTool(&o.paid)),
		chat.UserProxy("bank", chat.Never, "pay"), chat.Agent{Name: "shell", Code: fakeCode(&o.ran)}, boss)
	o.config.Agents = append(o.config.Agents, thinker("lawyer", model, payTool(&o.paid)))
	o.config.Conversations[0].Message, o.config.Conversations[0].Summary.Method = "work", chat.Reflection
	o.config.Store, o.config.Human = store, answers("good", "good")
	return o
}

// finish resumes the chat, and checks it against one that nothing interrupted, which made 12 requests.
func (o *office) finish(t *testing.T, lostReplies int) {
	t.Helper()
	result := run(t, build(t, o.config), "", toolgate.Conversation("r"))
	if got := speakers(result); got != "user clerk bank clerk shell boss user clerk" || result.Summary != "All done. TERMINATE" {
		t.Errorf("got %s, summed up as %q", transcript(result.History), result.Summary)
	}
	done := slices.Concat(o.paid, o.ran)
	slices.Sort(done)
	if len(slices.Compact(slices.Clone(done))) != len(done) || len(done) < 5 && !strings.Contains(transcript(result.History), "Outcome unknown") {
		t.Errorf("the writes were %q", done)
	}
	if n := len(o.srv.Requests()); n < 12 || n > 12+lostReplies {
		t.Errorf("%d requests", n)
	}
}

func TestResumeAfterAKillAtEverySave(t *testing.T) {
	for saves, killed := 0, true; killed; saves++ {
		t.Run(fmt.Sprint(saves), func(t *testing.T) {
			store := &dyingStore{toolgate.NewMemoryStore(), saves}
			o := newOffice(t, store)
			o.config.Approver = func(context.Context, journal.Call) (toolgate.Decision, error) {
				return toolgate.Decision{Approved: true}, nil
			}
			_, err := build(t, o.config).Run(t.Context(), "", toolgate.RunID("r"))
			killed, store.left = errors.Is(err, errKilled), 1000

			// Only a reply that the kill kept from being stored may be asked for again.
			records, _ := store.Journal().Read(t.Context(), "r", "", 0)
			lost := len(o.srv.Requests()) - len(slices.DeleteFunc(slices.Clone(records), func(r journal.Record) bool { return r.Kind != journal.KindReply }))
			if lost > 1 {
				t.Errorf("%d replies were lost", lost)
			}
			o.finish(t, lost)
		})
	}
}

func TestResumeAfterACancelAtEveryRecord(t *testing.T) {
	for stopAt, cancelled := 1, true; cancelled; stopAt++ {
		t.Run(fmt.Sprint(stopAt), func(t *testing.T) {
			o, seen := newOffice(t, toolgate.NewMemoryStore()), 0
			cancelled = false
			for e := range build(t, o.config).Stream(t.Context(), "", toolgate.RunID("r")) {
				if e.Kind == toolgate.EventText || e.Kind == toolgate.EventThinking {
					continue
				}
				if seen++; seen == stopAt {
					cancelled = true
					break
				}
			}
			o.finish(t, 0)
		})
	}
}
