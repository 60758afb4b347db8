package mcpserver

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/internal/feedback"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/llm"
)

// A write is a call to a tool that is not a read. It holds its [writeLog] until it is known whether
// its answer was delivered.
type write struct {
	*call
	log *writeLog

	earlier  *earlierCall // the same call, made before; nil if there is none
	ref      callRef      // the call whose result is the answer
	result   *journal.Result
	replayed bool // the result is the earlier call's
}

func (c *call) newWrite(ctx context.Context) (*write, error) {
	id, err := writeLogID(toolgate.StartOf(c.server.runs.optionsFor(c.caller, c.runName)...), c.use)
	if err != nil {
		return nil, err
	}
	log, err := c.server.logs.open(ctx, id)
	if err != nil {
		return nil, err
	}
	return &write{call: c, log: log}, nil
}

// perform sets the result: that of a new call, or of an earlier one that this one repeats.
func (w *write) perform(ctx context.Context) (err error) {
	w.earlier, err = w.log.earlier(ctx, w.caller.Owner)
	earlier := w.earlier
	switch {
	case err != nil:
		return err
	case earlier == nil:
	case w.tool.Effect == toolgate.Idempotent && !earlier.delivered && (earlier.result == nil || earlier.result.Status != journal.StatusOK):
		// It is safe to try again, in the earlier call's run, where it keeps its idempotency key.
		w.runName = earlier.Run
		if earlier.result == nil {
			w.use = earlier.call.Use()
		}
	case !earlier.delivered:
		w.replay(ctx)
		return nil
	case earlier.Run != w.runName: // within one run, the gate itself asks
		w.result = w.askToRepeat(ctx)
		if w.result != nil {
			return nil
		}
	}
	w.ref = callRef{Run: w.runName, Call: w.use.ID}
	err = w.log.note(ctx, topicUndelivered, w.ref)
	if err != nil {
		return err
	}
	w.result, err = w.throughGate(ctx)
	return err
}

// replay takes the earlier call's result.
func (w *write) replay(ctx context.Context) {
	w.ref, w.result, w.replayed = w.earlier.callRef, w.earlier.result, true
	if w.result == nil {
		w.result = w.errorResult(journal.StatusUnknown, feedback.Unknown(toolgate.Write, "the server stopped while it was running"))
	}
	w.note(ctx, "the client asked again, and was given its result")
	w.runName = w.earlier.Run
}

// askToRepeat asks the user about a write whose earlier try, in another run, may have taken effect.
// It returns nil if they approve, and otherwise the denial.
func (w *write) askToRepeat(ctx context.Context) *journal.Result {
	decision := w.ask(ctx, journal.Call{ID: w.use.ID, Tool: w.use.Name, Input: w.earlier.call.Input,
		Reason: "the same call did not succeed on another connection, but may have taken effect; find out before approving it again"})
	if decision.Approved {
		w.note(ctx, "the client's user approved a repeat")
		return nil
	}
	w.note(ctx, "a repeat was denied: "+decision.Reason)
	return w.errorResult(journal.StatusDenied, feedback.Denied(decision.Reason))
}

func (w *write) errorResult(status journal.Status, text string) *journal.Result {
	return &journal.Result{ID: w.use.ID, Tool: w.use.Name, Status: status, Block: llm.ToolResult{ID: w.use.ID, Text: text, IsError: true}.Block()}
}

// note records in the client's own run what became of its call, which the gate has not seen.
func (w *write) note(ctx context.Context, text string) {
	text = fmt.Sprintf("%s (%s of the run %s): %s", w.use.Name, w.earlier.Call, w.earlier.Run, text)
	err := w.server.runs.with(w.caller.Owner, w.runName, func(r *run) error {
		return r.use(ctx, w.server.runs.optionsFor(w.caller, w.runName), func(session *toolgate.Session) error {
			return session.Note(ctx, journal.Note{Topic: "repeat", Text: text})
		})
	})
	if err != nil { // the answer matters more
		slog.Warn("toolgate: noting a repeated MCP call", "note", text, "error", err)
	}
}

func (w *write) acted() bool { return w.result != nil && mayHaveActed(w.result) }

// finish records whether the client has the result, and frees the log.
func (w *write) finish(delivered bool) {
	ctx := context.Background()
	var err error
	switch {
	case w.ref == callRef{}, !w.acted() && w.earlier != nil: // what the log says still holds
	case !w.acted():
		err = w.log.note(ctx, topicSettled, w.ref)
	case !delivered: // noted again, so that the window starts now
		err = w.log.note(ctx, topicUndelivered, w.ref)
	case w.result.Status != journal.StatusOK && w.tool.Effect != toolgate.Idempotent:
		err = w.log.note(ctx, topicDelivered, w.ref)
	default:
		err = w.log.note(ctx, topicSettled, w.ref)
	}
	err = errors.Join(err, w.log.close(ctx), w.server.logs.sweep(ctx))
	if err != nil {
		slog.Error("toolgate: recording the delivery of an MCP result", "run", w.ref.Run, "call", w.ref.Call, "error", err)
	}
}

// markUndelivered takes back the delivery of a call's result.
func (ls *writeLogs) markUndelivered(id string, ref callRef) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second) // the connection waits for this
	defer cancel()
	log, err := ls.open(ctx, id)
	if err == nil {
		err = log.note(ctx, topicUndelivered, ref)
		err = errors.Join(err, log.close(ctx))
	}
	if err != nil {
		slog.Error("toolgate: recording a cancelled MCP call", "run", ref.Run, "call", ref.Call, "error", err)
	}
}
