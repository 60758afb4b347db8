package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"github.com/spf13/cobra"
	"go.temporal.io/api/enums/v1"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/cmd/toolgate/internal/batch"
	"github.com/toolgate/toolgate/durable"
	"github.com/toolgate/toolgate/internal/config"
	"github.com/toolgate/toolgate/internal/redact"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/llm"
	"github.com/toolgate/toolgate/spend"
)

// awaitedAtOnce is how many of a batch's runs on Temporal are watched at a time.
const awaitedAtOnce = 128

// A submission is one use of "submit".
type submission struct {
	*app
	file, name, out     string
	context             []string
	budget              dollars
	concurrency         int
	local, detach, json bool
	runEdited           bool

	namedAfterFile bool
	project        journal.Project
	policy         redact.Policy // for stderr; the results are exact
}

func (a *app) submitCommand() *cobra.Command {
	s := &submission{app: a}
	cmd := &cobra.Command{
		Use:   "submit PROMPT|FILE",
		Short: "Run a prompt or a file of them, here or on Temporal",
		Long: `Run one prompt, or a FILE of them: JSON Lines or CSV with a "prompt", perhaps an "id", and any
other fields as that line's context. Submitting the same batch again runs only what is unfinished.

The runs go to Temporal's workers if the config has a "temporal" section or TEMPORAL_ADDRESS is
set, and otherwise run here.

A line of JSON may also hold its context in a "context" object. In CSV, commas, semicolons, tabs or
bars may separate the cells, and an empty cell sets nothing. No two lines may share an id.

The results of tickets.csv go to tickets.results.csv, which is also written after Ctrl-C. Its
columns are line, id, prompt, run, stop, detail, text, cost_usd, pending and outcome_unknown. In
CSV, a cell that looks like a formula starts with an apostrophe; JSON Lines has the exact text.

A line whose run ended is only reported, even if it ended at a limit such as max_turns. One that was
interrupted, failed, or stopped for budget or approval goes on. Without --budget, the batch keeps
its last cap. A PROMPT is a batch of one, so submitting it again prints the same answer.

The exit code is 0 if every run is done. Otherwise it is 1 if any failed, else 4 if any met a limit
or a budget, else 5. It is 2, and nothing runs, if the submission could repeat earlier work.`,
		Example: `  toolgate submit tickets.csv --budget 20
  toolgate submit tickets.jsonl --batch tickets-june --out answers.csv
  toolgate submit "Refund order A-1042" --context customer=c-17`,
		Args: takes(0, 1),
		RunE: func(cmd *cobra.Command, args []string) error { return s.run(cmd.Context(), args) },
	}
	flags := cmd.Flags()
	flags.StringVarP(&s.file, "file", "f", "", "read the prompts from this `FILE`, whatever its name ends in; - is stdin")
	flags.StringVar(&s.name, "batch", "", "the batch's `NAME`; under a new one every line runs anew (default the file's name)")
	flags.StringVarP(&s.out, "out", "o", "", "write the results to this .csv or .jsonl `FILE` (default beside the prompts)")
	flags.Var(&s.budget, "budget", "cap the whole batch at this many `USD`, what it has spent already included")
	contextFlag(cmd, &s.context)
	flags.IntVar(&s.concurrency, "concurrency", 8, "without Temporal, run at most `N` lines at once")
	flags.BoolVar(&s.local, "local", false, "run here, even if Temporal is set up")
	flags.BoolVar(&s.detach, "detach", false, "hand the runs to Temporal, and do not wait for them")
	flags.BoolVar(&s.runEdited, "run-edited", false, "run a line that was edited, although an earlier version of it has run")
	flags.BoolVar(&s.json, "json", false, "print the results to stdout as JSON Lines, in place of the default file")
	cmd.MarkFlagsMutuallyExclusive("local", "detach")
	return cmd
}

func (s *submission) run(ctx context.Context, args []string) error {
	cfg, err := s.loadConfig()
	if err != nil {
		return err
	}
	s.local, s.policy = s.local || !cfg.UsesTemporal(), cfg.Policy()
	switch {
	case s.concurrency < 1:
		return usagef("--concurrency must be 1 or more")
	case s.detach && s.local:
		return usagef(`--detach needs Temporal: set TEMPORAL_ADDRESS, or add a "temporal" section to the config`)
	}
	b, err := s.plan(ctx, cfg, args)
	if err != nil {
		return err
	}
	err = s.chooseOutput()
	if err != nil {
		return usagef("%v", err)
	}
	s.project, err = s.app.project(cfg)
	if err != nil {
		return err
	}
	store, err := s.openStore(ctx)
	if err != nil {
		return err
	}
	err = s.load(ctx, b, store)
	if err != nil {
		return err
	}
	if b.Finished() {
		return s.report(b, nil)
	}
	drive, err := s.prepare(ctx, cfg, b, store)
	if err != nil {
		return err
	}
	bar := s.stderr.progressBar(b)
	err = drive()
	bar.clear()
	return s.report(b, err)
}

// load finds what earlier submissions did, and refuses one that is at odds with them.
func (s *submission) load(ctx context.Context, b *batch.Batch, store toolgate.Store) error {
	var contextKeys []string
	for _, pair := range s.context {
		key, _, _ := strings.Cut(pair, "=")
		contextKeys = append(contextKeys, key)
	}
	err := b.Load(ctx, batch.Submission{Store: store, Project: s.project, Cap: spend.USD(s.budget), ContextKeys: contextKeys,
		NamedAfterFile: s.namedAfterFile, RunEdited: s.runEdited, OnTemporal: !s.local})
	if _, ok := errors.AsType[batch.ConflictError](err); ok {
		return usagef("%v", err)
	}
	return err
}

// plan reads the prompts, and gives each its context.
func (s *submission) plan(ctx context.Context, cfg *config.Config, args []string) (*batch.Batch, error) {
	if len(args) == 1 && s.file == "" && namesBatchFile(args[0]) {
		s.file, args = args[0], nil
	}
	lines, err := s.lines(ctx, args)
	if err != nil {
		return nil, err
	}
	if len(s.name) > 150 || strings.ContainsFunc(s.name, unicode.IsControl) || strings.ToValidUTF8(s.name, "") != s.name {
		return nil, usagef("the batch's name must be at most 150 bytes of text; give one with --batch")
	}
	base, err := cfg.RunContext(nil, s.context)
	if err != nil {
		return nil, err
	}
	b := batch.New(s.name, lines)
	warned := map[string]bool{}
	for i := range b.Items {
		item := &b.Items[i]
		item.Context, err = cfg.LineContext(base, item.Fields)
		if err != nil {
			return nil, usagef("%s: line %d: %v", s.file, item.Number, err)
		}
		for _, name := range cfg.MissingContext(item.Context) {
			if !warned[name] {
				warned[name] = true
				s.warn(fmt.Sprintf("line %d has no %q, so calls whose contracts read context.%[2]s will be refused", item.Number, name))
			}
		}
	}
	return b, nil
}

// namesBatchFile keeps a file's name, even a misspelt one, from being sent as a prompt.
func namesBatchFile(arg string) bool {
	info, err := os.Stat(arg)
	extension := strings.ToLower(filepath.Ext(arg))
	listed := slices.Contains([]string{".jsonl", ".ndjson", ".json", ".csv", ".tsv", ".txt", ".xlsx"}, extension)
	return err == nil && !info.IsDir() && strings.ContainsAny(arg, "./") || listed && !strings.Contains(arg, " ")
}

// lines reads the file or the prompt, and names the batch after it unless it has a name.
func (s *submission) lines(ctx context.Context, args []string) ([]batch.Line, error) {
	if s.file == "" {
		prompt, err := s.stdin.argument(ctx, args, 0)
		if err == nil && llm.IsBlank(prompt) {
			err = usagef("give a prompt, or a file of them")
		}
		stated, _ := json.Marshal(slices.Sorted(slices.Values(s.context))) // strings always encode
		s.name = cmp.Or(s.name, "prompt-"+batch.Line{ID: string(stated), Prompt: prompt}.Digest()[:10])
		return []batch.Line{{Number: 1, Prompt: prompt}}, err
	}
	var from io.Reader = s.stdin.reader
	switch {
	case len(args) > 0:
		return nil, usagef("give a prompt or --file, not both")
	case s.file == "-" && s.name == "":
		return nil, usagef("prompts from stdin need a name, by which to find their runs again: give --batch NAME")
	case s.file != "-":
		file, err := os.Open(s.file)
		if err != nil {
			return nil, usagef("%v", err)
		}
		defer file.Close()
		s.namedAfterFile = s.name == ""
		from, s.name = file, cmp.Or(s.name, filepath.Base(withoutExtension(s.file)), "batch")
	}
	lines, err := batch.Read(from)
	if err != nil {
		return nil, usagef("%s: %v", s.file, err)
	}
	return lines, nil
}

func withoutExtension(path string) string { return strings.TrimSuffix(path, filepath.Ext(path)) }

// prepare returns what runs the batch, here or on Temporal.
func (s *submission) prepare(ctx context.Context, cfg *config.Config, b *batch.Batch, store toolgate.Store) (drive func() error, _ error) {
	if s.local {
		agent, _, err := s.newAgent(ctx, cfg, &runFlags{unattended: true})
		return func() error { return b.Drive(ctx, s.concurrency, batch.Local(agent)) }, err
	}
	c, err := s.dialTemporal(ctx, cfg, s.project, store)
	if err != nil {
		return nil, err
	}
	s.onExit(func() error { c.Temporal.Close(); return nil })
	s.stderr.line(dim(fmt.Sprintf("submitting to Temporal's task queue %q", c.TaskQueue)))
	queue, err := c.Temporal.DescribeTaskQueue(ctx, c.TaskQueue, enums.TASK_QUEUE_TYPE_WORKFLOW)
	if err == nil && len(queue.Pollers) == 0 {
		s.warn("the queue has no worker yet; in a copy of this project, whose id is " + s.project.ID + ", start one with: " + s.commandLine("worker"))
	}
	return func() error {
		err := b.Queue(ctx, func(ctx context.Context, item *batch.Item, options []toolgate.RunOption) error {
			return c.Start(ctx, durable.Run{ID: item.Stop.Run}, item.Prompt, options...)
		})
		if err != nil || s.detach {
			return err
		}
		return b.Drive(ctx, awaitedAtOnce, func(ctx context.Context, item *batch.Item, _ []toolgate.RunOption) error {
			_, err := c.Await(ctx, durable.Run{ID: item.Stop.Run})
			return err
		})
	}, nil
}
