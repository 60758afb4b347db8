// Package audit finds the calls in recorded conversations that the gate would have refused.
// It runs nothing.
package audit

import (
	"context"
	"io"
	"iter"
	"runtime"
	"slices"

	"golang.org/x/sync/semaphore"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/internal/external"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/llm"
)

// An Auditor judges conversations. It is safe for concurrent use.
type Auditor struct {
	Policy *external.Policy
	// Context is what contracts read. A conversation's own "context" replaces it field by field.
	Context toolgate.Context
	// Tools are the definitions for a conversation that brings none.
	Tools []llm.Tool
	// AsGateway judges all the calls of a turn before any of their results, as the gateway must.
	// Otherwise each call sees the results of those before it, as in toolgate's own loop.
	AsGateway bool

	earlier earlierCalls
}

// CheckRules reports the rules that do not fit the auditor's Tools. See [ape.Program.CheckRules].
func (a *Auditor) CheckRules() error {
	tools := make([]toolgate.Tool, len(a.Tools))
	for i, definition := range a.Tools {
		tools[i] = toolgate.Tool{Name: definition.Name(), Schema: definition.Schema()}
	}
	return a.Policy.Program().CheckRules(tools...)
}

// A Report is the outcome for one conversation, or for a place where one should have been.
type Report struct {
	Line     int // where it starts in its log, from 1
	Calls    int
	Covered  bool // some call had a contract, a rule or settings
	Findings []Finding
	Err      error // why it could not be audited
}

// A Finding is a call that the gate would not have let through, or a result that it would have withheld.
type Finding struct {
	Call    int              `json:"call"` // counts the conversation's calls, from 0
	Tool    string           `json:"tool"`
	Verdict Verdict          `json:"verdict"`
	Faults  []toolgate.Fault `json:"faults"`
	Reason  string           `json:"reason,omitempty"` // why a pending call would have waited
}

// A Verdict says what the gate would have done.
type Verdict string

// The verdicts.
const (
	Refused          = Verdict(journal.Refused)
	Pending          = Verdict(journal.Pending)
	Withheld Verdict = "withheld"
)

const (
	batchBytes    = 64 << 10 // small conversations go to a worker together
	inFlightBytes = 2 << 20  // a larger conversation is worked on alone
)

// A batch is consecutive conversations, and in the end their reports.
type batch struct {
	text    []byte
	ends    []int
	reports []Report
	done    chan struct{}
}

func (b *batch) weight() int64 { return int64(min(len(b.text), inFlightBytes)) }

// Log yields a report for each conversation, in order. It works on several at once, and holds in
// memory only those.
func (a *Auditor) Log(ctx context.Context, log io.Reader) iter.Seq[Report] {
	return func(yield func(Report) bool) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		batches, room := make(chan *batch, 2*runtime.GOMAXPROCS(0)), semaphore.NewWeighted(inFlightBytes)
		go a.dispatch(ctx, newSplitter(log), batches, room)
		for {
			var b *batch
			select {
			case b = <-batches:
			case <-ctx.Done():
			}
			if b == nil {
				return
			}
			<-b.done
			room.Release(b.weight())
			for _, report := range b.reports {
				if !yield(report) {
					return
				}
			}
		}
	}
}

func (a *Auditor) dispatch(ctx context.Context, log *splitter, batches chan<- *batch, room *semaphore.Weighted) {
	defer close(batches)
	for more := true; more; {
		b := &batch{done: make(chan struct{})}
		if more = b.fill(log); room.Acquire(ctx, b.weight()) != nil {
			return
		}
		if len(a.Policy.Indexes()) > 0 { // each conversation reads those before it
			a.work(b)
		} else {
			go a.work(b)
		}
		select {
		case batches <- b:
		case <-ctx.Done():
			return
		}
	}
}

// fill stops early when the log has nothing ready, so that a growing log is reported as it grows.
func (b *batch) fill(log *splitter) (more bool) {
	for {
		text, line, err := log.next()
		if err != nil {
			if err != io.EOF {
				b.reports = append(b.reports, Report{Line: line, Err: err})
			}
			return false
		}
		b.text = append(slices.Grow(b.text, max(len(text), batchBytes-len(b.text))), text...)
		b.ends, b.reports = append(b.ends, len(b.text)), append(b.reports, Report{Line: line})
		if len(b.text) >= batchBytes*3/4 || log.in.Buffered() <= len("\r\n") {
			return true
		}
	}
}

func (a *Auditor) work(b *batch) {
	defer close(b.done)
	start := 0
	for i, end := range b.ends {
		b.reports[i].Err = a.audit(b.text[start:end:end], &b.reports[i])
		start = end
	}
}
