package cli

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"os"
	"os/user"
	"strings"
	"sync"
	"time"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/internal/escape"
	"github.com/toolgate/toolgate/internal/redact"
	"github.com/toolgate/toolgate/internal/retry"
	"github.com/toolgate/toolgate/journal"
)

// approver returns a way to ask the user about pending calls, or nil if there is no terminal to ask at.
func (a *app) approver(policy redact.Policy) toolgate.Approver {
	if !a.stdin.terminal || !a.stderr.terminal {
		return nil
	}
	var asking sync.Mutex
	return func(ctx context.Context, call journal.Call) (toolgate.Decision, error) {
		asking.Lock()
		defer asking.Unlock()
		return a.askApproval(ctx, policy, call)
	}
}

func (a *app) askApproval(ctx context.Context, policy redact.Policy, call journal.Call) (toolgate.Decision, error) {
	a.stderr.line()
	choices := "[y]es, [n]o, [l]ater"
	masked := a.showPending(policy, call)
	if masked {
		choices += ", [s]how what is masked"
	}
	if err := a.discardTypeAhead(ctx); err != nil {
		return toolgate.Decision{}, cmp.Or(ctx.Err(), toolgate.ErrApproval)
	}
	for {
		a.stderr.print(bold("  Run it? "), plain(choices+": "))
		answer, err := a.ask(ctx)
		answer = strings.ToLower(answer)
		switch {
		case err != nil, answer == "l", answer == "later":
			return toolgate.Decision{}, cmp.Or(ctx.Err(), toolgate.ErrApproval)
		case answer == "y", answer == "yes":
			return toolgate.Decision{Approved: true, By: userName()}, nil
		case answer == "s", answer == "show":
			a.showCall(call)
		case answer == "n", answer == "no":
			a.stderr.print(bold("  Why not? "), plain("(optional; the model is told): "))
			reason, _ := a.ask(ctx)
			return toolgate.Decision{By: userName(), Reason: reason}, nil
		}
	}
}

// readingTime is how long a call is on the screen before it can be decided.
const readingTime = 700 * time.Millisecond

// discardTypeAhead drops what was typed before a call could be read. That was meant for something
// else, such as the call before it. The wait catches an answer that was given twice in a row.
func (a *app) discardTypeAhead(ctx context.Context) error {
	if err := retry.Sleep(ctx, readingTime); err != nil {
		return err
	}
	a.stdin.reader.Reset(a.stdin.file)
	return flushTerminal(a.stdin.file)
}

// ask reads the answer to a question that is on the screen.
func (a *app) ask(ctx context.Context) (string, error) {
	answer, err := a.stdin.line(ctx)
	if err == nil && a.stdin.terminal {
		a.stderr.echoedNewline()
	}
	a.stderr.endLine()
	return answer, err
}

func (a *app) showPending(policy redact.Policy, call journal.Call) (masked bool) {
	call.Input, masked = policy.Request(call.Input)
	a.showCall(call)
	if call.Reason != "" {
		a.stderr.line(yellow("    ? "), plain(call.Reason))
	}
	return masked
}

// showCall prints the whole of a call, since nobody should approve what they cannot see.
func (a *app) showCall(call journal.Call) {
	input := compact(call.Input)
	var indented bytes.Buffer
	err := json.Indent(&indented, call.Input, "  ", "  ")
	if len(input) > 72 && err == nil {
		input = indented.String()
	}
	a.stderr.line(bold("  "+call.Tool), plain(" "+escape.Exact(input)))
}

// showHowToDecide prints the commands that settle a run's pending calls.
func (a *app) showHowToDecide(policy redact.Policy, run string, pending []journal.Call) {
	for _, call := range pending {
		a.stderr.line()
		masked := a.showPending(policy, call)
		if masked {
			a.stderr.line(dim("    To see what is masked: "), plain(a.commandLine("runs", "show", run, "--unmasked")))
		}
		a.stderr.line(plain("    " + a.commandLine("approve", run, call.ID)))
		a.stderr.line(plain("    " + a.commandLine("deny", run, call.ID)))
	}
	a.stderr.line()
}

func userName() string {
	if current, err := user.Current(); err == nil {
		return current.Username
	}
	return cmp.Or(os.Getenv("USER"), "unknown")
}
