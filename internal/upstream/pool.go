// Package upstream reaches Claude at Anthropic, Amazon Bedrock and Google Vertex AI, for the loop and
// the gateway alike.
//
// Callers speak the Messages API. A provider (anthropic.go, bedrock.go, vertex.go) turns such a request
// into its own, and its response back. A [Pool] offers the routes to a model, best first. The caller
// meters an attempt on each in turn, and reports how it went, so that a failing upstream rests (health.go).
package upstream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/toolgate/toolgate/internal/redact"
	"github.com/toolgate/toolgate/internal/wire"
	"github.com/toolgate/toolgate/llm"
)

// A Pool is upstreams in order of preference. It is safe for concurrent use.
type Pool struct {
	upstreams []*upstream
	secrets   redact.Secrets
	mixed     bool // it has more than one provider
}

type upstream struct {
	name     string
	kind     Provider
	provider provider
	health   health
}

// New returns a pool of at least one upstream. It makes no request, and reads no cloud's credentials.
func New(configs []Config) (*Pool, error) {
	p, taken := &Pool{}, map[string]int{}
	for i, config := range configs {
		config.Provider, config.APIKey = cmp.Or(config.Provider, Anthropic), strings.TrimSpace(config.APIKey)
		made, err := newProvider(config)
		if err != nil {
			return nil, fmt.Errorf("upstream %d: %w", i+1, err)
		}
		// Journals keep the name, so it must not change when an upstream of another kind is added.
		name := strings.TrimSuffix(string(config.Provider)+"/"+config.Region, "/")
		if taken[name]++; taken[name] > 1 {
			name += "#" + strconv.Itoa(taken[name])
		}
		p.upstreams = append(p.upstreams, &upstream{name: name, kind: config.Provider, provider: made})
		p.secrets = p.secrets.With(config.APIKey)
		p.mixed = p.mixed || config.Provider != p.upstreams[0].kind
	}
	if len(p.upstreams) == 0 {
		return nil, errors.New("there are no upstreams")
	}
	return p, nil
}

// Secrets returns the keys that the pool was given.
func (p *Pool) Secrets() redact.Secrets { return p.secrets }

// Routes returns the ways to send a request to a model, best first: the upstream named last, and then
// the others in order of preference. Those that rest come at the end, since any try is better than none.
func (p *Pool) Routes(model string, req *llm.Request, last string) []Route {
	able := slices.Clone(p.upstreams)
	if p.mixed {
		able = ableToServe(able, req)
	}
	if i := slices.IndexFunc(able, func(u *upstream) bool { return u.name == last }); i > 0 {
		able = slices.Concat(able[i:i+1], able[:i], able[i+1:])
	}
	now := time.Now()
	var awake, resting []Route
	for _, u := range able {
		route := Route{upstream: u, model: model, chosen: now}
		if u.health.isAwake(model, now, len(awake) == 0) {
			awake = append(awake, route)
		} else {
			resting = append(resting, route)
		}
	}
	return append(awake, resting...)
}

// Count sends a request to count tokens to each of the routes until one answers. The answer is that
// route's, or the body of the error.
func Count(ctx context.Context, routes []Route, req Request) (answer []byte, failure *llm.Error) {
	req.operation = countTokens
	for i, route := range routes {
		body, e := route.fetch(ctx, req)
		if e == nil {
			return body, nil
		}
		if i == 0 {
			answer, failure = body, e
		}
	}
	return answer, failure
}

// CountTokens is [Count] for the meter.
func CountTokens(ctx context.Context, routes []Route, req *llm.Request, from Request) (int64, error) {
	body, err := wire.EncodeCount(routes[0].model, req)
	if err != nil {
		return 0, err
	}
	from.Body = Bytes(body)
	answer, failure := Count(ctx, routes, from)
	var tokens int64
	if failure == nil {
		tokens, failure = wire.ParseCount(answer)
	}
	if failure != nil {
		failure.Unbilled = true
		return 0, failure
	}
	return tokens, nil
}

// ListModels returns the Claude API's list of models, or nil if no upstream gives one. The clouds have none.
func (p *Pool) ListModels(ctx context.Context) []byte {
	for _, u := range p.upstreams {
		if u.kind != Anthropic {
			continue
		}
		if list, failure := (Route{upstream: u}).fetch(ctx, Request{operation: listModels}); failure == nil {
			return list
		}
	}
	return nil
}

// fetch makes a request that costs nothing. With an error, it returns that error's body.
func (r Route) fetch(ctx context.Context, req Request) ([]byte, *llm.Error) {
	attempt := wire.Begin(ctx, time.Minute)
	defer attempt.End()
	res, failure := r.Post(attempt, req)
	if failure != nil {
		return nil, failure
	}
	if res.StatusCode != http.StatusOK {
		return attempt.ReadRefusal(res)
	}
	return attempt.ReadBody(res)
}
