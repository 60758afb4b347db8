package gateway

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/internal/external"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/spend"
	"github.com/toolgate/toolgate/store"
)

// The headers that a client may add.
const (
	ContextHeader = "Toolgate-Context"
	RunHeader     = "Toolgate-Run"

	// sessionHeader is what Claude Code sends with every request of a session, its sub-agents' too.
	sessionHeader = "X-Claude-Code-Session-Id"
)

// RunBudgetPrefix and a run's id name the budget that keeps its run cap.
const RunBudgetPrefix = store.RunBudgetPrefix

// admit finds the request's key and counts the request against its rate limit.
func (g *Gateway) admit(r *http.Request) (_ *store.Key, secret string, _ *failure) {
	var wait time.Duration
	key, secret, failed := findKey(r, func(ctx context.Context, secret string) (key *store.Key, err error) {
		key, wait, err = g.keys.Admit(ctx, secret)
		return key, err
	})
	if failed == nil && wait > 0 {
		failed = tooMany(wait, "this key may make %d requests a minute", key.PerMinute)
	}
	return key, secret, failed
}

func (g *Gateway) authenticate(r *http.Request) (_ *store.Key, secret string, _ *failure) {
	return findKey(r, g.keys.Find)
}

// secretsOf reads both headers, since a client may fill one of them from its own environment.
func secretsOf(r *http.Request) []string {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		token = ""
	}
	return slices.DeleteFunc([]string{strings.TrimSpace(token), r.Header.Get("X-Api-Key")}, func(secret string) bool { return secret == "" })
}

func findKey(r *http.Request, find func(context.Context, string) (*store.Key, error)) (_ *store.Key, secret string, _ *failure) {
	for _, secret := range secretsOf(r) {
		switch key, err := find(r.Context(), secret); {
		case err == nil:
			return key, secret, nil
		case !errors.Is(err, store.ErrNoKey):
			return nil, "", unavailable(err)
		}
	}
	return nil, "", refusal(http.StatusUnauthorized, "invalid_api_key",
		`the key is missing, unknown, expired or revoked; send one from "toolgate keys create" as x-api-key or as a bearer token`)
}

// contextFor returns what contracts know of a request.
func (s *settings) contextFor(key *store.Key, header http.Header) (toolgate.Context, *failure) {
	own, failed := s.headerContext(header)
	if failed != nil {
		return nil, failed
	}
	return s.contextWith(key, own)
}

func (s *settings) headerContext(header http.Header) (toolgate.Context, *failure) {
	own, err := s.parseHeader(strings.TrimSpace(contextHeader(header)))
	if err != nil {
		return nil, refusal(http.StatusBadRequest, "invalid_context", "%s: %v", ContextHeader, err)
	}
	return own, nil
}

// contextWith returns the policy's values, then the key's, then those that the request sets itself.
func (s *settings) contextWith(key *store.Key, own toolgate.Context) (toolgate.Context, *failure) {
	if len(own) == 0 && len(key.Context) == 0 {
		return s.Policy.Context, nil
	}
	values := toolgate.Context{}
	maps.Copy(values, s.Policy.Context)
	if err := s.parseContext(values, key.Context); err != nil {
		return nil, refusal(http.StatusForbidden, "invalid_context", "the key's context does not suit the contracts: %v", err)
	}
	for name, value := range own {
		if !slices.Contains(key.HeaderContext, name) {
			return nil, refusal(http.StatusForbidden, "context_not_allowed", "this key may not set %.100q in the context", name)
		}
		values[name] = value
	}
	return values, nil
}

func (s *settings) parseHeader(sent string) (toolgate.Context, error) {
	if strings.HasPrefix(sent, "{") {
		return external.ParseContext([]byte(sent))
	}
	texts := map[string]string{}
	for pair := range strings.FieldsFuncSeq(sent, func(r rune) bool { return r == ',' }) {
		name, text, ok := strings.Cut(pair, "=")
		name = strings.TrimSpace(name)
		if _, repeated := texts[name]; !ok || repeated {
			return nil, errors.New("must be a JSON object, or KEY=VALUE pairs with commas between and no key twice")
		}
		texts[name] = strings.TrimSpace(text)
	}
	values := toolgate.Context{}
	return values, s.parseContext(values, texts)
}

func (s *settings) parseContext(values toolgate.Context, texts map[string]string) (err error) {
	for name, text := range texts {
		values[name], err = s.policy.Program().ParseContext(name, text)
		if err != nil {
			return err
		}
	}
	return nil
}

func contextHeader(header http.Header) string { return strings.Join(header.Values(ContextHeader), ",") }

// maxRunName leaves room for the key's name in the run's id, and in the name of its budget.
const maxRunName = 90

// runName returns the client's name for the run, or "" if it gave none. An empty header is refused:
// it is an unset variable, and would quietly lose the history.
func runName(header http.Header) (string, *failure) {
	for _, from := range [...]string{RunHeader, sessionHeader} {
		if len(header.Values(from)) == 0 {
			continue
		}
		name := header.Get(from)
		if err := journal.CheckName(name, maxRunName); err != nil {
			return "", refusal(http.StatusBadRequest, "invalid_run", "%s: %v", from, err)
		}
		return name, nil
	}
	return "", nil
}

func checkEnforceable(b spend.Budget) error {
	if b.ModelCalls != 0 || b.ToolCalls != 0 {
		return errors.New("the gateway cannot enforce a budget's model_calls or tool_calls; cap the run in dollars, or count calls in a contract")
	}
	return nil
}

// budgetsFor turns a cap on the run into a named budget, because the requests of one run may be
// in progress on several instances at once.
func (s *settings) budgetsFor(key *store.Key, run string) ([]spend.Budget, error) {
	budgets := slices.Concat(s.Budgets, []spend.Budget{key.Budget})
	for i, budget := range budgets {
		if budget.Run != 0 {
			budgets = append(budgets, spend.Budget{Name: RunBudgetPrefix + run, Total: budget.Run})
			budgets[i].Run = 0
		}
	}
	return budgets, checkEnforceable(key.Budget)
}

// readBalancesAhead is for the budgets of a request's customers, which this instance may not have used lately.
func (s *settings) readBalancesAhead(values toolgate.Context) {
	var names []string
	for _, budget := range s.Budgets {
		if name, ok := budget.NameIn(values); ok {
			names = append(names, name)
		}
	}
	s.Store.ReadBalancesAhead(names)
}
