package gateway

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode"

	"github.com/toolgate/toolgate/internal/upstream"
	"github.com/toolgate/toolgate/internal/wire/rawjson"
)

func matches(pattern, model string) bool {
	start, open := strings.CutSuffix(pattern, "*")
	return pattern == model || open && strings.HasPrefix(model, start)
}

// resolve returns the model that answers for a name: by its own alias, or else the longest that matches.
func (s *settings) resolve(name string) string {
	if model, ok := s.Aliases[name]; ok {
		return model
	}
	model, best := name, ""
	for pattern, target := range s.Aliases {
		if len(pattern) > len(best) && matches(pattern, name) {
			model, best = target, pattern
		}
	}
	return model
}

func (x *exchange) allows(model string) bool {
	return len(x.key.Models) == 0 || slices.ContainsFunc(x.key.Models, func(pattern string) bool { return matches(pattern, model) })
}

// checkModels covers every model that a request can set to work: fallbacks and advisors too.
// A key that names an alias may use what that stands for.
func (x *exchange) checkModels() *failure {
	if len(x.request.model) > 200 || strings.ContainsFunc(x.request.model, unicode.IsControl) { // it goes in the ledger
		return invalid(errors.New("model: must be at most 200 bytes of text"))
	}
	if len(x.key.Models) == 0 {
		return nil
	}
	var models []string
	if !slices.Contains(x.key.Models, x.request.askedModel) {
		models = append(models, x.request.model)
	}
	fallbacks := x.request.field("fallbacks")
	if fallbacks.IsString() {
		models = append(models, "a fallback that the API chooses")
	}
	holders := slices.Collect(fallbacks.Elements())
	for _, tool := range x.request.declared {
		holders = append(holders, rawjson.Value(tool))
	}
	for _, holder := range holders {
		for name, value := range holder.Members() {
			if string(name) == "model" {
				models = append(models, value.Text())
			}
		}
	}
	for _, model := range models {
		if !x.allows(model) {
			return refusal(http.StatusForbidden, "model_not_allowed", "this key may not use %.100q; it may use %s", model, strings.Join(x.key.Models, ", "))
		}
	}
	return nil
}

// A catalogue is the API's own list of models, kept for a while.
type catalogue struct {
	mu     sync.Mutex
	models []rawjson.Value
	stale  time.Time
}

func (c *catalogue) list(ctx context.Context, pool *upstream.Pool) []rawjson.Value {
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Now().Before(c.stale) {
		return c.models
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
	defer cancel()
	c.stale = time.Now().Add(time.Minute)
	if body := pool.ListModels(ctx); body != nil {
		object, _ := rawjson.ParseObject(body)
		c.models, c.stale = slices.Collect(object.Get("data").Elements()), time.Now().Add(time.Hour)
	}
	return c.models
}

// serveModels lists what the key may name: the API's models, and those that the gateway was told of.
// Each entry has the members of both formats, so any client can read it.
func (x *exchange) serveModels(ctx context.Context) *failure {
	known := map[string]rawjson.Value{}
	var ids []string
	for _, model := range x.gateway.catalogue.list(ctx, x.settings.pool) {
		id := model.Get("id").Text()
		ids, known[id] = append(ids, id), model
	}
	aliases := x.settings.Aliases
	told := slices.Concat(x.key.Models, slices.Collect(maps.Keys(aliases)), slices.Collect(maps.Values(aliases)), slices.Collect(maps.Keys(x.settings.Prices)))
	slices.Sort(told)
	ids = append(ids, slices.DeleteFunc(slices.Compact(told), func(id string) bool { return known[id] != nil })...)
	ids = slices.DeleteFunc(ids, func(id string) bool {
		return strings.HasSuffix(id, "*") || !slices.Contains(x.key.Models, id) && !x.allows(x.settings.resolve(id))
	})

	if id, one := strings.CutPrefix(x.conn.request.URL.Path, modelsPath+"/"); one {
		if !slices.Contains(ids, id) {
			return refusal(http.StatusNotFound, "model_not_found", "this key has no model %.100q", id)
		}
		x.conn.send(http.StatusOK, describeModel(id, known[x.settings.resolve(id)]))
		return nil
	}
	entries := make([]json.RawMessage, len(ids))
	for i, id := range ids {
		entries[i] = json.RawMessage(describeModel(id, known[x.settings.resolve(id)]))
	}
	list := map[string]any{"object": "list", "has_more": false, "data": entries, "first_id": nil, "last_id": nil}
	if len(ids) > 0 {
		list["first_id"], list["last_id"] = ids[0], ids[len(ids)-1]
	}
	x.conn.send(http.StatusOK, encodeJSON(list))
	return nil
}

func describeModel(id string, known rawjson.Value) rawjson.Value {
	if known == nil {
		known = encodeJSON(map[string]string{"type": "model", "created_at": "1970-01-01T00:00:00Z", "display_name": id})
	}
	created, _ := time.Parse(time.RFC3339, known.Get("created_at").Text())
	return known.With(
		rawjson.Member{Name: "id", Value: encodeJSON(id)}, rawjson.Member{Name: "object", Value: []byte(`"model"`)},
		rawjson.Member{Name: "created", Value: encodeJSON(max(created.Unix(), 0))}, rawjson.Member{Name: "owned_by", Value: []byte(`"anthropic"`)},
	)
}
