package gateway

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/ape"
	"github.com/toolgate/toolgate/internal/external"
	"github.com/toolgate/toolgate/internal/upstream"
	"github.com/toolgate/toolgate/spend"
	"github.com/toolgate/toolgate/store"
)

// Defaults for a [Config].
const (
	DefaultBaseURL       = upstream.AnthropicURL
	DefaultRetention     = 7 * 24 * time.Hour
	DefaultClientTimeout = 30 * time.Second
	DefaultApprovalWait  = 5 * time.Minute
)

// Config describes a gateway. Store is required, and so is APIKey or Upstreams.
//
// An alias also fits the request to its model. It drops the sampling settings and replaces the thinking
// that the model would refuse. A forced tool_choice that the model refuses is asked for in words, and
// the reply is held to it. A prefill is left as it is, so it needs a model that takes one.
type Config struct {
	// Store has the keys, the ledger and the runs. Instances that share it share those.
	Store *store.Store
	// APIKey and BaseURL locate the Messages API. The environment is not read.
	APIKey  string
	BaseURL string
	// Upstreams, if there are any, take the place of APIKey and BaseURL. They are in order of preference.
	Upstreams []Upstream
	// NoModel serves only the calls API and the hook, which need neither a key nor an upstream.
	NoModel bool
	// FallbackModels answer, in order, a request whose own model fails at every upstream for a passing reason.
	FallbackModels []string
	// NoCache stops the gateway from adding cache markers to tool loops.
	NoCache bool

	// Project is the id that is recorded with each new run, so that other projects' webhooks are not told of it. It may be empty.
	Project string

	Policy Policy
	// Policies are for the keys that name one, in place of Policy. Each takes its Name from here.
	Policies map[string]Policy
	// Budgets cap all keys together, beside each key's own.
	Budgets []spend.Budget
	Prices  spend.Prices
	// Aliases maps the model that a client names to the one that answers. A final * matches any ending.
	Aliases map[string]string

	// ApprovalWait is how long a response waits for a person's decision. If it is negative, it does
	// not wait. Decide with [journal.Decide] on the store's journal, with the key's name as the owner.
	ApprovalWait time.Duration
	// RecordFull keeps prompts, replies and results in the journal, as well as calls and verdicts.
	RecordFull bool
	// Redact names the fields that displays mask. A value of one stays masked if the model copies it
	// into a call, although the result or prompt that had it is not kept.
	Redact []string
	// Retention is how long a run is kept after its last request.
	Retention time.Duration
	// ClientTimeout is how long a client may stall while it sends or reads.
	ClientTimeout time.Duration
	// OpenMetrics serves /metrics without a key.
	OpenMetrics bool
	// Logger gets a record of each request and refusal, and no prompt. Nil means slog.Default.
	Logger *slog.Logger
	// Observer is given the records that each request adds to its run.
	Observer toolgate.Observer
}

// An Upstream is a place where Claude is reached: its Provider ("anthropic", "bedrock" or "vertex"), BaseURL,
// APIKey, Region, Project and so on, as docs/upstreams.md describes them.
type Upstream = upstream.Config

// A Policy is what calls are checked against, beside their schemas.
type Policy struct {
	// Name tells policies apart in one store: all_calls reads the runs of its own. The loop's runs have "".
	Name      string
	Contracts *ape.Program     // may be nil
	Tools     []Tool           // settings for the tools that clients run
	Context   toolgate.Context // under that of each key
	// ErrorPattern matches the results that are failures, beside those that have the error flag or
	// are in a form that a known framework writes. Nil means ^Error.
	ErrorPattern *regexp.Regexp
	// Observe records verdicts, and changes no call or result. Budgets still apply.
	Observe bool
}

// A Tool holds the settings of a tool that clients run: its Name, a further Schema, a Rate, and
// Options such as [toolgate.NeedsApprovalIf], [toolgate.Require], [toolgate.ReadOnly] and [toolgate.Price].
type Tool = external.Tool

// settings are a Config that has been checked and given its defaults. A request keeps the settings
// that it began with.
type settings struct {
	Config
	policy *external.Policy
	named  map[string]*settings // by the name of their policy
	meter  *spend.Meter
	pool   *upstream.Pool
	warned sync.Map // the keys and rules that have been logged as matching no tool
}

// Validate reports all that a gateway could not enforce of the config's policies, budgets and limits.
func (c Config) Validate() error { return (&settings{Config: c}).compile() }

func (s *settings) compile() error {
	errs := []error{s.compilePolicy(), s.addPolicies(), s.Prices.Validate()}
	for _, budget := range s.Budgets {
		errs = append(errs, budget.Validate(), checkEnforceable(budget))
	}
	if s.Retention < 0 || s.ClientTimeout < 0 {
		errs = append(errs, errors.New("the retention and the client timeout cannot be negative"))
	}
	return errors.Join(errs...)
}

func (s *settings) compilePolicy() (err error) {
	if _, err := json.Marshal(s.Policy.Context); err != nil {
		return fmt.Errorf("the policy's context must be JSON: %w", err)
	}
	s.policy, err = external.NewPolicy(external.Settings{
		Name: s.Policy.Name, Project: s.Project, Contracts: s.Policy.Contracts, Tools: s.Policy.Tools, ErrorPattern: s.Policy.ErrorPattern, Redact: s.Redact,
	})
	return err
}

func newSettings(config Config, s *store.Store, old *settings) (*settings, error) {
	config.Store = s
	if old != nil {
		config.APIKey, config.BaseURL = old.APIKey, old.BaseURL
	}
	pool, poolErr := newPool(config, old)
	config.Retention = cmp.Or(config.Retention, DefaultRetention)
	config.ClientTimeout = cmp.Or(config.ClientTimeout, DefaultClientTimeout)
	config.ApprovalWait = cmp.Or(config.ApprovalWait, DefaultApprovalWait)
	next := &settings{Config: config, pool: pool}
	if old != nil && reflect.DeepEqual(old.Prices, config.Prices) {
		next.meter = old.meter // requests that wait for room under a cap are woken by their own meter
	} else {
		next.meter = spend.NewMeter(s.Ledger(), config.Prices)
	}
	if err := errors.Join(poolErr, next.compile()); err != nil {
		return nil, err
	}
	return next, nil
}

// newPool keeps the old pool, with its rests and its credentials, unless the upstreams have changed.
func newPool(config Config, old *settings) (*upstream.Pool, error) {
	switch {
	case config.NoModel:
		return new(upstream.Pool), nil
	case old != nil && !old.NoModel && reflect.DeepEqual(old.Upstreams, config.Upstreams):
		return old.pool, nil
	case len(config.Upstreams) > 0:
		return upstream.New(config.Upstreams)
	case strings.TrimSpace(config.APIKey) == "":
		return nil, errors.New("the gateway needs a key for the API")
	}
	pool, err := upstream.New([]Upstream{{APIKey: config.APIKey, BaseURL: config.BaseURL}})
	if err != nil {
		return nil, errors.New("the API's base URL must be an http or https URL")
	}
	return pool, nil
}
