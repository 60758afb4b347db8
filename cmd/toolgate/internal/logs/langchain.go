package logs

import "strings"

// langChainRoles gives the role of each type of message, and of each class without its suffixes.
var langChainRoles = map[string]string{
	"human": "user", "ai": "assistant", "system": "system", "tool": "tool", "function": "function",
}

// langChainMessage returns the fields and the role of a LangChain message, or an empty role for
// anything else. There are three forms: that of dumpd and toJSON, with the fields in "kwargs"; that of
// messages_to_dict, with the fields in "data"; and that of model_dump, with the fields in the object itself.
func langChainMessage(o object) (fields object, role string) {
	kind := o.text("type")
	switch {
	case kind == "constructor":
		for name := range o.get("id").Elements() {
			kind = name.Text()
		}
		fields = objectOf(o.get("kwargs"))
	case o.get("data").IsObject():
		fields = objectOf(o.get("data"))
	default:
		fields = o
	}
	if !fields.has("content", "tool_calls") {
		return nil, ""
	}
	kind = strings.ToLower(strings.TrimSuffix(strings.TrimSuffix(kind, "Chunk"), "Message"))
	if kind == "chat" {
		return fields, fields.text("role")
	}
	return fields, langChainRoles[kind]
}

func isLangChainSummary(fields object) bool {
	return fields.get("additional_kwargs").Get("lc_source").Text() == "summarization"
}
