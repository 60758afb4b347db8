package gateway

import (
	"cmp"
	"context"
	"errors"
	"io"
	"log/slog"
	"net/http"

	"github.com/toolgate/toolgate/internal/external"
	"github.com/toolgate/toolgate/internal/hook"
	"github.com/toolgate/toolgate/store"
)

// HookPath is where a gateway takes the events of Claude Code's HTTP hooks.
const HookPath = "/v1/hook"

// hookFormat words every failure as an answer that blocks, since Claude Code lets a call through
// if its hook has any status but 200.
type hookFormat struct {
	claudeFormat
	request *http.Request
	event   *hook.Event // nil until the body has been read
}

func (f *hookFormat) encodeError(failed *failure) (status int, body []byte) {
	if f.event == nil { // the sender has no valid key, so little is read
		start, _ := io.ReadAll(io.LimitReader(f.request.Body, freeBytes))
		f.event, _ = hook.Parse(start)
	}
	return http.StatusOK, f.event.Block(failed.Message)
}

func (x *exchange) serveHook(ctx context.Context) *failure {
	body, failed := x.readBody()
	if failed != nil {
		return failed
	}
	event, err := hook.Parse(body)
	x.conn.format.(*hookFormat).event = event
	if err != nil {
		return invalid(err)
	}
	run, failed := x.openCalls(hook.Via, event.RunName(), nil)
	if failed != nil {
		return failed
	}
	output, answer, err := event.Handle(ctx, run)
	if err != nil {
		return callsFailure(err)
	}
	x.countAnswer(answer)
	if output == nil {
		output = []byte("{}")
	}
	x.conn.send(http.StatusOK, output)
	return nil
}

// AnswerHook answers one event of Claude Code's hooks as a gateway would, but with no server and no key.
// It needs no APIKey. The output is empty if the action may go on; after an error, it must not.
//
// The secret stands in for a key's: it keeps those who read the store from testing guesses against the
// digests of text that is not kept. Give the same one for each event, and keep it apart from the store.
func AnswerHook(ctx context.Context, config Config, secret string, input []byte) (output []byte, err error) {
	event, err := hook.Parse(input)
	if err != nil {
		return nil, err
	}
	if config.Store == nil || secret == "" {
		return nil, errors.New("the hook needs a store and a secret")
	}
	config.NoModel = true
	s, err := newSettings(config, config.Store, nil)
	if err != nil {
		return nil, err
	}
	budgets, err := s.budgetsFor(&store.Key{}, event.RunName())
	if err != nil {
		return nil, err
	}
	runs := external.NewRuns(config.Store.External())
	run := s.callsRun(runs.Open("", event.RunName()), budgets)
	run.Via, run.Secret, run.Checkpoints, run.Log = hook.Via, secret, true, cmp.Or(config.Logger, slog.Default())
	if event.Name == hook.UserPromptSubmit { // no server does it, and a prompt is not hurt by a short wait
		if err := s.sweep(ctx, runs); err != nil {
			run.Log.Warn("expired runs were not erased", "error", err)
		}
	}
	if err := run.Journal.UseCheckpoint(ctx, s.policy); err != nil {
		return nil, err
	}
	output, _, err = event.Handle(ctx, run)
	return output, err
}
