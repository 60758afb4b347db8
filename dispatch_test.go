package toolgate_test

import (
	"context"
	"encoding/json"
	"errors"
	"testing"
	"testing/synctest"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/llm"
	tt "github.com/toolgate/toolgate/toolgatetest"
)

func TestAPanicWhileACallWaitsItsTurnFreesTheRun(t *testing.T) {
	for name, panicky := range map[string]func(*toolgate.Agent){
		"approver": func(agent *toolgate.Agent) {
			agent.Run(t.Context(), "go", toolgate.RunID("r"), toolgate.WithApprover(func(context.Context, journal.Call) (toolgate.Decision, error) { panic("bug") }))
		},
		"listener": func(agent *toolgate.Agent) {
			for event := range agent.Stream(t.Context(), "go", toolgate.RunID("r")) {
				if event.Kind == journal.KindCall {
					panic("bug")
				}
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			first, second := newSpy("first", anyObject, nil), newSpy("second", anyObject, nil, toolgate.NeedsApproval())
			agent := newAgent(t, tt.New(t, tt.Call("first", "{}").Call("second", "{}"), tt.Text("done")), toolgate.Config{Approver: approveAll}, first.Tool, second.Tool)
			func() {
				defer func() {
					if p := recover(); p != "bug" {
						t.Errorf("recovered %v", p)
					}
				}()
				panicky(agent)
			}()
			mustRun(t, agent, toolgate.StopDone, "", toolgate.Resume("r"))
			first.want(t, "{}")
			second.want(t, "{}")
		})
	}
}

func approveAll(context.Context, journal.Call) (toolgate.Decision, error) {
	return toolgate.Decision{Approved: true}, nil
}

func TestCallersOfTheSameCallDoNotShareACancel(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		release := make(chan struct{})
		slow := newSpy("slow", anyObject, func(context.Context) (string, error) { <-release; return "", nil })
		pay := newSpy("pay", anyObject, nil)
		session := openSession(t, slow.Tool, pay.Tool)
		start := func(tool string) (context.CancelFunc, <-chan error) {
			ctx, cancel := context.WithCancel(t.Context())
			done := make(chan error, 1)
			go func() {
				result, err := session.Call(ctx, llm.ToolUse{ID: tool, Name: tool, Input: json.RawMessage("{}")})
				if err == nil && result == nil {
					err = errors.New("neither a result nor an error")
				}
				done <- err
			}()
			synctest.Wait()
			return cancel, done
		}
		start("slow")
		cancelled, cancel := context.WithCancel(t.Context())
		cancel()
		running := &llm.Reply{StopReason: llm.StopToolUse, Content: llm.Content{llm.ToolUse{ID: "slow", Name: "slow"}.Block()}}
		told, _ := session.Answer(cancelled, running)
		wantText(t, told[0].Text(), "Outcome unknown")

		cancelFirst, _ := start("pay")
		_, patient := start("pay")
		cancelLast, impatient := start("pay")

		cancelLast()
		if synctest.Wait(); len(impatient) == 0 || !errors.Is(<-impatient, context.Canceled) {
			t.Error("a caller that cancelled was kept waiting")
		}
		cancelFirst()
		synctest.Wait()
		close(release)
		if err := <-patient; err != nil {
			t.Error(err)
		}
		pay.want(t, "{}")
	})
}
