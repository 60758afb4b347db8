package modellist

import (
	"encoding/json"
	"errors"
	"maps"
	"slices"

	"github.com/toolgate/toolgate/internal/claudemodel"
	"github.com/toolgate/toolgate/internal/wire"
	"github.com/toolgate/toolgate/internal/wire/rawjson"
)

// openAISettings are the members of a request that AutoGen lets an entry state beside its model.
var openAISettings = []string{"max_tokens", "temperature", "top_p", "seed", "stop", "frequency_penalty", "presence_penalty", "reasoning_effort"}

// parseRequest returns the members that the entry sets in each request to its model.
func (e Entry) parseRequest(object rawjson.Value) (map[string]json.RawMessage, error) {
	members := e.autoGenSettings(object)
	for _, key := range []string{"extra_body", "request"} {
		if !object.Get(key).IsNull() && !object.Get(key).IsObject() {
			return nil, errors.New(key + " must be an object")
		}
		for name, value := range object.Get(key).Members() {
			members[string(name)] = json.RawMessage(value)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(members)) {
		if name != "max_tokens" {
			if err := wire.CheckField(name, members[name]); err != nil {
				return nil, err
			}
		} else if count, _ := rawjson.Value(members[name]).Count(); count <= 0 {
			return nil, errors.New("max_tokens must be a positive integer")
		}
	}
	return members, nil
}

// autoGenSettings returns the entry's own keys that are members of a request. A Claude model is
// given only those that it has, since lists were written for earlier models that had more.
func (e Entry) autoGenSettings(object rawjson.Value) map[string]json.RawMessage {
	members := map[string]json.RawMessage{}
	if e.Client != "" && !e.isClaude() {
		return members // the keys are the client's to interpret
	}
	names := openAISettings
	if e.isClaude() {
		names = []string{"max_tokens", "stop_sequences"}
		if model, _ := claudemodel.Lookup(e.Model); model.Sampling {
			names = append(names, claudemodel.SamplingMembers...)
		}
	}
	for _, name := range names {
		if value := object.Get(name); !value.IsNull() {
			members[name] = json.RawMessage(value)
		}
	}
	return members
}
