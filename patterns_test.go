package toolgate_test

import (
	"errors"
	"testing"

	"github.com/toolgate/toolgate"
	tt "github.com/toolgate/toolgate/toolgatetest"
)

func TestASharedGoRuleAsksAgainOnlyIfItWasNotShown(t *testing.T) {
	first, second, read := newSpy("pay_a", anyObject, nil), newSpy("pay_b", anyObject, nil), newSpy("pay_list", anyObject, nil)
	always := toolgate.AskUnless("always", func(any, *toolgate.Call, *toolgate.History) error { return errors.New("It pays.") })
	again := toolgate.AskUnless("again", func(_ any, _ *toolgate.Call, history *toolgate.History) error {
		if len(history.Calls("pay_a")) > 0 {
			return errors.New("A second payment.")
		}
		return nil
	})
	patterns := toolgate.Patterns{On: []string{"Pay-*"}, Except: []string{"*_list"}}
	tools, err := patterns.Apply([]toolgate.Tool{first.Tool, second.Tool, read.Tool}, always, again)
	if err != nil {
		t.Fatal(err)
	}
	srv := tt.New(t, tt.Call("pay_list", "{}").Call("pay_a", "{}").Call("pay_b", "{}"), tt.Text("done"))
	agent := newAgent(t, srv, toolgate.Config{}, tools...)
	paused := mustRun(t, agent, toolgate.StopApproval, "go")
	read.want(t, "{}")
	for _, call := range paused.Pending {
		wantText(t, call.Reason, "rule always: It pays.")
		decide(t, agent, paused.Run, toolgate.Decision{ID: call.ID, Approved: true})
	}
	paused = mustRun(t, agent, toolgate.StopApproval, "", toolgate.Resume(paused.Run))
	first.want(t, "{}")
	second.want(t)
	wantText(t, paused.Pending[0].Reason, "rule always: It pays.; rule again: A second payment.")
	decide(t, agent, paused.Run, toolgate.Decision{ID: paused.Pending[0].ID, Approved: true})
	mustRun(t, agent, toolgate.StopDone, "", toolgate.Resume(paused.Run))
	second.want(t, "{}")

	if _, err := patterns.Apply(tools[:2]); err == nil || err.Error() != "the pattern *_list matches no tool" {
		t.Errorf("got %v", err)
	}
}
