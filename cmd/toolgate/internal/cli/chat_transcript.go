package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/chat"
	"github.com/toolgate/toolgate/internal/config"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/spend"
)

// A transcript draws a chat: who said what to whom.
type transcript struct {
	*app
	view    *view // for what is no message: retries, usage and unknown outcomes
	out     *screen
	started bool // a message has been shown
}

// holdChat takes the config's chat as far as it goes.
func (a *app) holdChat(ctx context.Context, cfg *config.Config, flags *runFlags, message string, options ...toolgate.RunOption) error {
	if len(flags.attach) > 0 {
		return usagef("--attach is for one agent, not for a chat of several")
	}
	options = append(options, toolgate.WithObserver(a.observe(cfg)))
	settings, caps := a.agentConfig(cfg, flags)
	options = append(options, flags.recorded(caps)...)
	tools, err := a.openTools(ctx, cfg)
	if err != nil {
		return err
	}
	store, err := a.openStore(ctx)
	if err != nil {
		return err
	}
	project, err := a.project(cfg)
	if err != nil {
		return err
	}
	t := &transcript{app: a, view: a.newView(cfg, true), out: a.stdout}
	t.view.learn(flags.earlier...)
	if flags.json {
		t.out = a.stderr
	}
	c, err := tools.NewChat(chat.Config{Store: store, Project: project, Budgets: settings.Budgets, Approver: a.approver(cfg.Policy()), Human: t.askHuman})
	if err != nil {
		return err
	}
	var result *chat.Result
	events := func(yield func(toolgate.Event, error) bool) {
		for e, err := range c.Stream(ctx, message, options...) {
			if result = cmp.Or(e.Final, result); !t.show(e) && !yield(e.Event, err) {
				return
			}
		}
	}
	t.view.model = "chat"
	err = a.whenFree(ctx, func() error { return t.view.follow(events) })
	if err != nil {
		return err
	}
	return t.conclude(result, flags)
}

// show reports whether it has dealt with an event. Calls and results are shown as messages.
func (t *transcript) show(e chat.Event) bool {
	if e.Kind != journal.KindText && e.Kind != journal.KindThinking {
		t.view.learn(e.Event)
	}
	switch {
	case e.Message != nil:
		t.message(*e.Message)
	case e.Kind == journal.KindResult:
		return e.Result.Status != journal.StatusUnknown
	case e.Kind == journal.KindNote:
		return e.Note.Topic == chat.Topic
	case e.Kind == journal.KindMessage && t.stderr.terminal:
		t.stderr.line(dim(excerpt(e.Thread, 80) + " is writing…"))
	case e.Kind != journal.KindText && e.Kind != journal.KindThinking && e.Kind != journal.KindRetract && e.Kind != journal.KindCall:
		return false
	}
	return true
}

// message indents all that was said, so that none of it can pass for another speaker's.
func (t *transcript) message(m chat.Message) {
	margin, to := strings.Repeat("│ ", m.Depth), cmp.Or(m.To, "all")
	if m.To == m.From {
		to = "itself"
	}
	t.out.line(dim(margin), bold(m.From), dim(" (to "+to+"):"))
	t.out.line(plain(margin + "  " + indent(strings.TrimRight(t.view.mask(m.String()), "\r\n"), margin+"  ")))
	t.out.line(dim(strings.TrimSpace(margin)))
	t.started = true
}

func (t *transcript) askHuman(ctx context.Context, q chat.Question) (string, error) {
	if !t.started { // on a resume, the question was shown by another process
		t.message(q.Last)
	}
	if t.stdin.terminal {
		t.stderr.line(dim(q.Prompt))
		t.stderr.print(bold("> "))
	}
	answer, err := t.ask(ctx)
	if errors.Is(err, io.EOF) {
		err = chat.ErrNoHuman
	}
	return answer, err
}

// A chatReport is what --json prints of a chat.
type chatReport struct {
	runReport
	End         chat.End       `json:"end,omitempty"`
	History     []chat.Message `json:"history"` // of all the conversations that are not nested
	Summaries   []string       `json:"summaries"`
	HumanInputs []string       `json:"human_inputs"`
	ByAgent     []spend.Total  `json:"by_agent"`
}

func (t *transcript) conclude(result *chat.Result, flags *runFlags) error {
	if flags.json {
		report := chatReport{runReport: newRunReport(t.view.stop, t.view.unknown), End: result.End, History: []chat.Message{}, Summaries: []string{},
			HumanInputs: append([]string{}, result.HumanInputs...), ByAgent: append([]spend.Total{}, result.ByAgent...)}
		for _, conversation := range result.Conversations {
			report.History, report.Summaries = append(report.History, conversation.History...), append(report.Summaries, conversation.Summary)
		}
		if err := t.stdout.json(report); err != nil {
			return err
		}
	} else if n := len(result.History); result.Text != "" && !strings.Contains(result.History[n-1].String(), result.Text) {
		t.out.line(bold("Summary:"))
		t.out.line(plain("  " + indent(t.view.mask(result.Text), "  ")))
	}
	if result.End != "" {
		t.stderr.line(dim("ended: " + strings.ReplaceAll(string(result.End), "_", " ")))
	}
	for _, total := range result.ByAgent {
		t.stderr.line(dim(fmt.Sprintf("%s · %s · %s", total.Part, cmp.Or(total.Model, total.Tool), total.Cost)))
	}
	return t.showHowToGoOn(t.view, flags)
}
