package toolgate

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"slices"
	"time"

	"github.com/toolgate/toolgate/internal/events"
	"github.com/toolgate/toolgate/internal/retry"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/llm"
	"github.com/toolgate/toolgate/spend"
)

// Config describes an [Agent]. Only Model is required.
type Config struct {
	Model llm.Model
	// Fallbacks are tried in order when Model fails, retries and all.
	Fallbacks []llm.Model
	System    string
	Tools     []Tool
	// ServerTools are definitions of tools that the API runs itself, such as web search.
	ServerTools []llm.Tool

	MaxTokens  int // of one reply; 0 means 8,192
	MaxTurns   int // replies for each user message; 0 means 50
	MaxRepeats int // turns running in which the same calls may give the same results; 0 means 5
	Retry      Retry

	Thinking *Thinking // nil leaves it to the model's default
	// Compact has the API summarise the conversation when it grows past this many tokens,
	// at least 50,000. With 0, a full context stops the run.
	Compact int
	// NoCache turns off prompt caching, which is on when there are tools.
	NoCache bool
	// Fields are any other members of the request, such as "tool_choice" or "output_config".
	Fields map[string]any
	Betas  []string
	// Secrets are masked as those of a [Tool] are. List any that Fields holds, since an error may quote it.
	Secrets []string

	// Store keeps runs and spending. If it is nil they are kept in memory; see [NewMemoryStore].
	Store   Store
	Prices  spend.Prices // nil means the built-in table
	Budgets []spend.Budget
	OnAlert func(spend.Alert) // called when a cap is 80% spent
	// Project is recorded with each new run. The agent refuses to go on with a run of another
	// project, with [journal.ErrOtherProject].
	Project journal.Project
	// Approver decides calls that need approval. Without one, the run stops with StopApproval.
	Approver Approver
	// Observer, if set, sees every run; see package telemetry.
	Observer Observer
}

// Thinking turns on extended thinking.
type Thinking struct {
	// Budget is a fixed number of tokens, for models up to 4.6. With 0, the model decides.
	Budget int
}

// Retry says how a request that failed for a passing reason is tried again. Each attempt is metered.
type Retry struct {
	Attempts int           // for each model, the first included; 0 means 4
	Wait     time.Duration // before the second attempt, doubling after that; 0 means 500 ms
	MaxWait  time.Duration // if the API asks for longer, the run stops instead; 0 means a minute
}

// An Agent is a model with tools. It is safe for concurrent use, and one serves any number of runs.
//
// It repairs a conversation that the API would not take:
//
//   - A tool's result that the API refuses becomes an error result, and the tool does not run again.
//   - If the API refuses an attachment, the run stops with the error, and can go on without it.
//   - Media that the API once accepted and now refuses, such as an expired link, is left out.
//   - If a turn's results overflow the context, and are over a quarter of the request, the longest are
//     halved until they fit. If the user's message does, the run stops with [StopContext], and can go
//     on without it.
//   - Earlier thinking is left out if the models, system prompt or tools change, or a signature is
//     refused.
type Agent struct {
	config  Config
	models  []llm.Model
	backoff retry.Backoff
	opener  *runOpener
	gate    *Gate
	request *template
}

// NewAgent checks the configuration, and reports everything that is wrong with it, including
// settings that the model or one of its fallbacks would refuse.
func NewAgent(config Config) (*Agent, error) {
	config.MaxTokens = cmp.Or(config.MaxTokens, 8192)
	config.MaxTurns = cmp.Or(config.MaxTurns, 50)
	config.MaxRepeats = cmp.Or(config.MaxRepeats, 5)
	config.Retry.Attempts = cmp.Or(config.Retry.Attempts, 4)
	a := &Agent{
		config:  config,
		models:  append([]llm.Model{config.Model}, config.Fallbacks...),
		backoff: retry.Backoff{First: cmp.Or(config.Retry.Wait, 500*time.Millisecond), Max: cmp.Or(config.Retry.MaxWait, time.Minute)},
		opener:  newRunOpener(config),
	}

	var gateErr, requestErr error
	a.gate, gateErr = NewGate(config.Tools...)
	if gateErr == nil {
		a.gate.secrets = a.gate.secrets.With(config.Secrets...)
	}
	a.request, requestErr = newTemplate(&config, cmp.Or(a.gate, &Gate{}))
	errs := []error{gateErr, requestErr, config.Prices.Validate(), a.opener.checkBudgets(config.Budgets)}
	if slices.Contains(a.models, nil) {
		errs = append(errs, errors.New(`a Model is required, such as claude.New("claude-sonnet-5-6")`))
	}
	if requestErr == nil {
		for _, model := range a.models {
			errs = append(errs, llm.CheckSettings(model, &a.request.Request))
		}
	}
	if min(config.MaxTokens, config.MaxTurns, config.MaxRepeats, config.Retry.Attempts) < 0 || min(a.backoff.First, a.backoff.Max) < 0 {
		errs = append(errs, errors.New("MaxTokens, MaxTurns, MaxRepeats and Retry cannot be negative"))
	}
	if err := errors.Join(errs...); err != nil {
		return nil, err
	}
	return a, nil
}

// Store returns where the agent keeps its runs.
func (a *Agent) Store() Store { return a.opener.store }

// Run sends the prompt, and runs the calls that the gate admits until the model has answered or
// something stops it. A limit, a budget or a wait for approval is no error: see [Result.Stop].
// The error is ctx's, or a failure of the model or the store. The result is set even then, unless
// the run could not begin, and the run can be resumed.
func (a *Agent) Run(ctx context.Context, prompt string, options ...RunOption) (Result, error) {
	return a.drive(ctx, prompt, newRunOptions(options), nil)
}

// Stream is [Agent.Run], yielding events as they happen. The last is an [EventStop], after which
// comes the error, if there is one. Leaving the loop early cancels the run.
func (a *Agent) Stream(ctx context.Context, prompt string, options ...RunOption) iter.Seq2[Event, error] {
	return events.Seq(ctx, func(ctx context.Context, listener func(Event)) error {
		_, err := a.drive(ctx, prompt, newRunOptions(options), listener)
		return err
	})
}

// Decide approves or denies a pending call of a run that is at rest, once. [Resume] then acts on
// it, checking the contracts again. [Owner] is its only option.
func (a *Agent) Decide(ctx context.Context, run string, d Decision, options ...RunOption) error {
	return a.opener.decide(ctx, run, d, options)
}

// Pending returns a run's calls that are waiting for a decision. [Owner] is its only option.
func (a *Agent) Pending(ctx context.Context, run string, options ...RunOption) ([]journal.Call, error) {
	owner, err := ownerOnly("Pending", options)
	if err != nil {
		return nil, err
	}
	state, err := journal.Load(ctx, a.opener.store.Journal(), run, owner)
	if err != nil {
		return nil, err
	}
	return state.Pending(), nil
}
