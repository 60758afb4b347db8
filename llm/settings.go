package llm

import (
	"encoding/json"
	"maps"

	"github.com/toolgate/toolgate/internal/wire/rawjson"
)

// A SettingsChecker is a [Model] that knows which settings it refuses. An agent asks it when the
// agent is made, so that a fault is reported before any run starts.
type SettingsChecker interface {
	// CheckSettings is given a request with no messages. It sends nothing.
	CheckSettings(req *Request) error
}

// CheckSettings returns what model refuses in req, or nil if model is not a [SettingsChecker].
func CheckSettings(model Model, req *Request) error {
	if checker, ok := model.(SettingsChecker); ok {
		return checker.CheckSettings(req)
	}
	return nil
}

// An Overrider is a [Model] that changes members of each request that it sends. The meter applies
// them too, since they may change the worst case of the cost.
type Overrider interface {
	Overrides() map[string]json.RawMessage // as [Request.With] takes them
}

// With returns the request with these members in place of its own Fields. A member that is null
// removes the field, "max_tokens" can only lower MaxTokens, and "output_config" is merged, so that
// setting an effort keeps the format of the answer. It does not modify r.
func (r *Request) With(members map[string]json.RawMessage) *Request {
	if len(members) == 0 {
		return r
	}
	changed := *r
	changed.Fields = make(map[string]json.RawMessage, len(r.Fields)+len(members))
	maps.Copy(changed.Fields, r.Fields)
	for name, value := range members {
		count, _ := rawjson.Value(value).Count()
		switch {
		case rawjson.Value(value).IsNull():
			delete(changed.Fields, name)
		case name == "max_tokens" && count > 0:
			changed.MaxTokens = int(min(int64(r.MaxTokens), count))
		case name == "output_config" && rawjson.Value(value).IsObject():
			merged := rawjson.Value(r.Fields[name])
			for key, inner := range rawjson.Value(value).Members() {
				merged = merged.With(rawjson.Member{Name: string(key), Value: inner})
			}
			if merged != nil {
				changed.Fields[name] = json.RawMessage(merged)
			}
		default:
			changed.Fields[name] = value
		}
	}
	return &changed
}
