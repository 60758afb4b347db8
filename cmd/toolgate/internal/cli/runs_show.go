package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/toolgate/toolgate/internal/timeline"
	"github.com/toolgate/toolgate/journal"
)

func (a *app) showCommand() *cobra.Command {
	var full, unmasked, asJSON bool
	cmd := &cobra.Command{
		Use:   "show RUN",
		Short: "Show a run as a timeline",
		Long: `Show a run as a timeline.

A step of a sub-agent or of a chat's member starts with its thread's name. A read is "dropped" if it
began during a reply that then failed.`,
		Args:              takes(1, 1),
		ValidArgsFunction: firstArgument(a.completeRun(journal.Filter{})),
		RunE: func(cmd *cobra.Command, args []string) error {
			read := a.readRun
			if unmasked {
				read = a.readUnmasked
			}
			run, err := read(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			if asJSON {
				return a.stdout.json(run)
			}
			runPrinter{a.stdout, full}.print(run)
			return nil
		},
	}
	cmd.Flags().BoolVar(&full, "full", false, "shorten nothing, and show the model's thinking")
	cmd.Flags().BoolVar(&unmasked, "unmasked", false, "redact nothing, to see exactly what a call would do")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the steps as JSON")
	return cmd
}

func (a *app) readUnmasked(ctx context.Context, id string) (*timeline.Run, error) {
	store, err := a.existingStore(ctx)
	if err != nil {
		return nil, err
	}
	records, err := timeline.Records(ctx, store.Journal(), id)
	return timeline.Read(records), a.withHowToList(err)
}

type runPrinter struct {
	out  *screen
	full bool
}

const stepMargin = "            "

func (p runPrinter) print(run *timeline.Run) {
	p.out.line(bold(run.Run), plain("  "), statusSpan(timeline.Status(run.Summary)), dim("  "+run.Started.Local().Format("2006-01-02 15:04:05 MST")))
	if run.Owner != "" {
		p.out.line(dim("owner    "), plain(run.Owner))
	}
	if len(run.Context) > 0 {
		values, _ := json.Marshal(run.Context) // it came from JSON
		p.out.line(dim("context  "), plain(p.shorten(string(values))))
	}
	p.out.line()
	for _, step := range run.Steps {
		p.step(step)
	}
	p.out.line()
	p.out.line(plain(fmt.Sprintf("%s, %s (%d refused) · %s · %s",
		count(run.Turns, "turn"), count(run.Calls, "call"), run.Refused, timeline.Tokens(run.Tokens), timeline.Cost(run.Summary))))
}

func (p runPrinter) step(s *timeline.Step) {
	head := []span{dim(s.Start.Local().Format(time.TimeOnly) + "  ")}
	if s.Thread != "" {
		head = append(head, dim("["+excerpt(s.Thread, 40)+"] "))
	}
	head = append(head, bold(excerpt(s.Title(), 128)))
	if status := s.Status(); status != "" {
		head = append(head, plain(" "), statusSpan(status))
	}
	if facts := s.Facts(); len(facts) > 0 {
		head = append(head, dim("  "+strings.Join(facts, " · ")))
	}
	p.out.line(head...)

	detail := func(style func(string) span, label, text string) {
		if text = strings.TrimRight(text, "\n"); text != "" {
			p.out.line(dim(stepMargin+label), style(indent(p.shorten(text), stepMargin)))
		}
	}
	if p.full {
		detail(dim, "thinking: ", s.Thinking)
	}
	detail(plain, "", s.Text)
	if s.Attempt != nil {
		detail(red, "", s.Attempt.Error)
	}
	p.full = p.full || s.Waiting() // nobody should approve what they cannot see
	if s.Request != nil {
		detail(plain, "→ ", compact(s.Request.Input))
		if briefing := s.Request.Briefing; briefing != nil {
			detail(plain, "the user wrote: ", briefing.UserMessage)
			for _, lookup := range briefing.Lookups {
				detail(dim, "before it: ", lookup.Tool+" "+lookup.Input+" → "+lookup.Output)
			}
		}
		if s.Request.Masked {
			detail(dim, "", "some values are masked; --unmasked shows them")
		}
	} else if s.Call != nil {
		detail(plain, "→ ", compact(s.Call.Input))
	}
	for _, fault := range s.Faults() {
		detail(red, "", "rule "+fault.Rule+": "+fault.String())
	}
	for _, remark := range s.Remarks() {
		detail(yellow, "", remark)
	}
	if s.Waiting() {
		detail(plain, "id: ", s.Call.ID)
	}
	detail(plain, "← ", s.Output())
}

func (p runPrinter) shorten(text string) string {
	const shown = 600
	if p.full || len(text) <= shown {
		return text
	}
	return fmt.Sprintf("%s… (%d more bytes; --full shows them)", strings.ToValidUTF8(text[:shown], ""), len(text)-shown)
}

func statusSpan(status string) span {
	switch timeline.Tone(status) {
	case "good":
		return green(status)
	case "bad":
		return red(status)
	}
	return yellow(status)
}
