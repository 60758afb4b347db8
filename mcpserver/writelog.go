package mcpserver

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/toolgate/toolgate/internal/retry"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/llm"
)

// A host that gives up on a slow write tells its model that the write failed, and the model sends
// it again. By then the host may have reconnected or restarted the server, so the second call is in
// another run, or another process, where the gate knows nothing of the first.
//
// A write log connects the two. It is a small run in the journal whose id is a hash of the caller,
// the tool and the input, so the same call always finds it. Its lease makes same calls take turns,
// across processes. Before a call starts, the log notes its run and id. Once the answer has been
// written to the client, the log notes that too, and is normally deleted. So a log that is still
// there names a call whose result was not delivered, or that may have taken effect without
// succeeding. That holds even if the process was killed. The result itself stays in the call's run.

// repeatWindow is how long after a write the same call is taken for a repeat of it.
const repeatWindow = 10 * time.Minute

// The topics of a log's notes.
const (
	topicUndelivered = "undelivered" // the client does not have this call's result
	topicDelivered   = "delivered"   // it has the result, which leaves the effect in doubt
	topicSettled     = "settled"     // the calls so far no longer matter
)

// A callRef locates a call in the journal.
type callRef struct {
	Run  string `json:"run"` // the name, without the owner
	Call string `json:"call"`
}

// An earlierCall is one that a log names, and that may have taken effect.
type earlierCall struct {
	callRef
	delivered bool
	call      *journal.Call
	result    *journal.Result // nil if its process died
}

// writeLogs opens the logs in a journal.
type writeLogs struct {
	journal journal.Store

	mu        sync.Mutex
	held      map[string]chan struct{} // by id; each is closed when this process frees that log
	lastSweep time.Time
}

// A writeLog is a log whose lease is held.
type writeLog struct {
	logs    *writeLogs
	id      string // under which it is held
	run     string
	lease   journal.Lease
	records []journal.Record
}

// writeLogID returns the id of the log for a call that is made in a run with that start.
func writeLogID(start journal.Start, use llm.ToolUse) (string, error) {
	var values []byte
	if start.Owner == "" && len(start.Context) > 0 { // as over stdio, where nothing else tells callers apart
		var err error
		values, err = json.Marshal(start.Context)
		if err != nil {
			return "", fmt.Errorf("the run's context must be JSON: %w", err)
		}
	}
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q %q %q %s", start.Project.ID, start.Owner, journal.CanonicalInput(values),
		use.Name, journal.CanonicalInput(llm.SafeInput(use.Input))))
	return fmt.Sprintf("mcp_write_%x", sum[:16]), nil
}

// open waits until nobody else holds the log. The caller must close it.
func (ls *writeLogs) open(ctx context.Context, id string) (*writeLog, error) {
	err := ls.lock(ctx, id)
	if err != nil {
		return nil, err
	}
	log := &writeLog{logs: ls, id: id, run: id}
	for {
		log.lease, log.records, err = ls.journal.Acquire(ctx, log.run, journal.WriteLogOwner, journal.CreateOrResume)
		switch {
		case err == nil:
			return log, nil
		case errors.Is(err, journal.ErrForgotten): // a memory store never takes that id again
			log.run, err = log.run+"+", nil
		case errors.Is(err, journal.ErrBusy):
			err = retry.Sleep(ctx, pollInterval)
		}
		if err != nil {
			ls.unlock(id)
			return nil, err
		}
	}
}

// lock spares the calls of this process from polling the store.
func (ls *writeLogs) lock(ctx context.Context, id string) error {
	for {
		ls.mu.Lock()
		freed, taken := ls.held[id]
		if !taken {
			ls.held[id] = make(chan struct{})
		}
		ls.mu.Unlock()
		if !taken {
			return nil
		}
		select {
		case <-freed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (ls *writeLogs) unlock(id string) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	close(ls.held[id])
	delete(ls.held, id)
}

// sweep deletes the logs that have expired, unless it has done so lately.
func (ls *writeLogs) sweep(ctx context.Context) error {
	ls.mu.Lock()
	due := time.Since(ls.lastSweep) > repeatWindow
	if due {
		ls.lastSweep = time.Now()
	}
	ls.mu.Unlock()
	if !due {
		return nil
	}
	logs, err := ls.journal.List(ctx, journal.Filter{Owner: journal.WriteLogOwner, Before: time.Now().Add(-repeatWindow)})
	for _, log := range logs {
		if err == nil && time.Since(log.Updated) > repeatWindow {
			err = ls.delete(ctx, log.Run)
		}
	}
	return err
}

// delete leaves alone a log that another process has taken or deleted in the meantime.
func (ls *writeLogs) delete(ctx context.Context, run string) error {
	err := ls.journal.Delete(ctx, run, journal.WriteLogOwner)
	if errors.Is(err, journal.ErrBusy) || errors.Is(err, journal.ErrNotFound) {
		return nil
	}
	return err
}

// earlier returns the latest call in the log that may have taken effect, or nil.
func (l *writeLog) earlier(ctx context.Context, owner string) (*earlierCall, error) {
	runs := map[string][]journal.Record{}
	for _, record := range slices.Backward(l.records) {
		if record.Kind != journal.KindNote {
			continue
		}
		if record.Note.Topic == topicSettled || time.Since(record.Time) > repeatWindow {
			break
		}
		found := &earlierCall{delivered: record.Note.Topic == topicDelivered}
		err := json.Unmarshal(record.Note.Data, &found.callRef)
		if _, read := runs[found.Run]; err == nil && !read {
			runs[found.Run], err = l.logs.journal.Read(ctx, runID(owner, found.Run), owner, 0)
		}
		if err != nil && !errors.Is(err, journal.ErrNotFound) {
			return nil, fmt.Errorf("looking for an earlier, same call: %w", err)
		}
		for _, r := range runs[found.Run] {
			switch {
			case r.Kind == journal.KindCall && r.Call.ID == found.Call && r.Call.Verdict == journal.Admitted:
				found.call = r.Call
			case r.Kind == journal.KindResult && r.Result.ID == found.Call:
				found.result = r.Result
			}
		}
		if found.call != nil && (found.result == nil || mayHaveActed(found.result)) {
			return found, nil
		}
	}
	return nil, nil
}

func mayHaveActed(result *journal.Result) bool {
	return !slices.Contains([]journal.Status{journal.StatusNotRun, journal.StatusRefused, journal.StatusDenied}, result.Status)
}

// note adds a note about a call, durably.
func (l *writeLog) note(ctx context.Context, topic string, ref callRef) error {
	data, err := json.Marshal(ref)
	if err != nil {
		return err
	}
	var added []journal.Record
	if len(l.records) == 0 {
		added = append(added, journal.Record{Kind: journal.KindStart, Start: &journal.Start{Run: l.run, Owner: journal.WriteLogOwner}})
	}
	// The stop keeps a list of runs from showing the log as one that is running or has died.
	added = append(added,
		journal.Record{Kind: journal.KindNote, Note: &journal.Note{Topic: topic, Text: ref.Call + " of the run " + ref.Run, Data: data}},
		journal.Record{Kind: journal.KindStop, Stop: &journal.Stop{Run: l.run, Reason: journal.StopDone}})
	for i := range added {
		added[i].Seq, added[i].Time = int64(len(l.records)+i+1), time.Now()
	}
	err = l.lease.Append(context.WithoutCancel(ctx), added)
	if err != nil {
		return fmt.Errorf("recording the write: %w", err)
	}
	l.records = slices.Concat(l.records, added)
	return nil
}

// close frees the log, and deletes it if its last note settled it.
func (l *writeLog) close(ctx context.Context) error {
	defer l.logs.unlock(l.id)
	ctx = context.WithoutCancel(ctx)
	err := l.lease.Release(ctx)
	if err != nil {
		return err
	}
	for _, record := range slices.Backward(l.records) {
		if record.Kind != journal.KindNote {
			continue
		}
		if record.Note.Topic == topicSettled {
			return l.logs.delete(ctx, l.run)
		}
		break
	}
	return nil
}
