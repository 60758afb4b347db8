package upstream

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"

	"github.com/toolgate/toolgate/internal/claudemodel"
	"github.com/toolgate/toolgate/internal/wire"
	"github.com/toolgate/toolgate/llm"
)

// Model returns a model for an agent. It is an [llm.Router] over the pool. The fields are members of
// each request, as [llm.Request.With] takes them.
func (p *Pool) Model(name string, fields map[string]json.RawMessage) llm.Model {
	return &model{pool: p, name: name, fields: fields}
}

type model struct {
	pool   *Pool
	name   string
	fields map[string]json.RawMessage
}

func (m *model) Name() string { return m.name }

func (m *model) Overrides() map[string]json.RawMessage { return m.fields }

func (m *model) CheckSettings(req *llm.Request) error {
	return claudemodel.Check(m.name, req.With(m.fields))
}

func (m *model) Routes(req *llm.Request, last string) []llm.Route {
	routes := m.pool.Routes(m.name, req.With(m.fields), last)
	each := make([]llm.Route, len(routes))
	for i, route := range routes {
		each[i] = llm.Route{Upstream: route.Upstream(), Model: &routedModel{m.fields, routes[i:]}}
	}
	return each
}

// Send refuses, because only a route has the name that its price goes by.
func (m *model) Send(context.Context, *llm.Request, func(llm.Chunk)) (*llm.Reply, error) {
	return nil, wire.Invalid(fmt.Errorf("the model %s has upstreams, so it must be asked through llm.Routes", m.name))
}

// A routedModel is a model at the first of its routes. The others can count tokens for it.
type routedModel struct {
	fields map[string]json.RawMessage
	routes []Route
}

func (m *routedModel) Name() string { return m.routes[0].Name() }

func (m *routedModel) Overrides() map[string]json.RawMessage { return m.fields }

func (m *routedModel) CountTokens(ctx context.Context, req *llm.Request) (int64, error) {
	req = req.With(m.fields)
	return CountTokens(ctx, m.routes, req, Request{Version: claudemodel.NewVersion, Betas: req.Betas})
}

func (m *routedModel) Send(ctx context.Context, req *llm.Request, onChunk func(llm.Chunk)) (*llm.Reply, error) {
	req, route := req.With(m.fields), m.routes[0]
	body, err := wire.NewBody(route.model, true, req)
	if err != nil {
		return nil, err
	}
	request := Request{Body: body, Stream: true, Version: claudemodel.VersionFor(req), Betas: req.Betas}
	attempt := wire.Begin(ctx, 0)
	defer attempt.End()
	var reply *llm.Reply
	res, failure := route.Post(attempt, request)
	if failure == nil {
		reply, failure = attempt.Receive(res, &wire.Assembler{OnChunk: onChunk}, wire.ParseReply, onChunk)
	}
	route.Report(ctx, failure)
	if failure == nil {
		return reply, nil
	}
	switch failure.Status {
	case http.StatusUnauthorized:
		failure.Advice = "check the credentials of the upstream " + route.Upstream() + ", and what they are allowed"
	case http.StatusNotFound:
		failure.Advice = fmt.Sprintf("check that the upstream %s offers the model %s", route.Upstream(), route.Name())
	}
	return reply, failure
}
