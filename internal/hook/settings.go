package hook

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"
)

// marker is what Claude Code shows while our hook runs. It also tells our entries from the user's.
const marker = "toolgate"

// A Handler is an entry of Claude Code's settings that says how to reach a hook.
type Handler struct {
	Type           string            `json:"type"`
	Command        string            `json:"command,omitempty"`
	URL            string            `json:"url,omitempty"`
	Headers        map[string]string `json:"headers,omitempty"`
	AllowedEnvVars []string          `json:"allowedEnvVars,omitempty"`
	OnFailure      string            `json:"onFailure"`
	StatusMessage  string            `json:"statusMessage"`
}

// Command returns the handler for a line of shell. Any failure becomes exit code 2, which blocks even
// in versions that do not know onFailure.
func Command(line string) *Handler {
	return &Handler{Type: "command", Command: line + " || exit 2", OnFailure: "block", StatusMessage: marker}
}

// HTTP returns the handler for a gateway's hook, whose key is in an environment variable.
func HTTP(url, keyVariable string) *Handler {
	return &Handler{Type: "http", URL: url, Headers: map[string]string{"Authorization": "Bearer $" + keyVariable},
		AllowedEnvVars: []string{keyVariable}, OnFailure: "block", StatusMessage: marker}
}

// Install returns a settings file in which the handler takes all of [Events], in place of any that
// was installed before. With a nil handler it only removes. All else keeps its value and its order.
func Install(settings []byte, handler *Handler) ([]byte, error) {
	edited := bytes.TrimSpace(settings)
	if len(edited) == 0 {
		edited = []byte("{}")
	}
	if err := new(jsontext.Value(bytes.Clone(edited))).Compact(jsontext.AllowDuplicateNames(false)); err != nil {
		return nil, fmt.Errorf("it is not valid JSON: %w", err)
	}
	if hooks := gjson.GetBytes(edited, "hooks"); edited[0] != '{' || hooks.Exists() && !hooks.IsObject() {
		return nil, errors.New(`it must be a JSON object, and so must its "hooks"`)
	}
	for _, event := range Events {
		var err error
		edited, err = installFor(edited, "hooks."+event, handler)
		if err != nil {
			return nil, err
		}
	}
	return laidOutLike(settings, edited)
}

func installFor(settings []byte, path string, handler *Handler) ([]byte, error) {
	existing := gjson.GetBytes(settings, path)
	if existing.Exists() && !existing.IsArray() {
		return nil, fmt.Errorf("%s must be a list", path)
	}
	var groups [][]byte
	for _, group := range existing.Array() {
		if kept := withoutOurs(group); kept != nil {
			groups = append(groups, kept)
		}
	}
	if handler != nil {
		var group bytes.Buffer
		encoder := json.NewEncoder(&group)
		encoder.SetEscapeHTML(false)
		if err := encoder.Encode(object{"hooks": []*Handler{handler}}); err != nil {
			return nil, err
		}
		groups = append(groups, group.Bytes())
	}
	if len(groups) == 0 && len(existing.Array()) == 0 {
		return settings, nil
	}
	if len(groups) == 0 {
		return sjson.DeleteBytes(settings, path)
	}
	return sjson.SetRawBytes(settings, path, list(groups))
}

// withoutOurs returns a group of handlers without ours, or nil if it had no other.
func withoutOurs(group gjson.Result) []byte {
	handlers := group.Get("hooks").Array()
	var others [][]byte
	for _, handler := range handlers {
		if handler.Get("statusMessage").Str != marker {
			others = append(others, []byte(handler.Raw))
		}
	}
	switch len(others) {
	case len(handlers):
		return []byte(group.Raw)
	case 0:
		return nil
	}
	kept, _ := sjson.SetRawBytes([]byte(group.Raw), "hooks", list(others)) // the group is an object
	return kept
}

func list(elements [][]byte) []byte {
	return slices.Concat([]byte("["), bytes.Join(elements, []byte(",")), []byte("]"))
}

// laidOutLike gives JSON the indentation and the line endings of the original.
func laidOutLike(original, edited []byte) ([]byte, error) {
	indent := "  "
	if found := regexp.MustCompile(`\n([ \t]+)"`).FindSubmatch(original); found != nil {
		indent = string(found[1])
	}
	var out bytes.Buffer
	if err := json.Indent(&out, edited, "", indent); err != nil {
		return nil, err
	}
	out.WriteByte('\n')
	if bytes.Contains(original, []byte("\r\n")) {
		return bytes.ReplaceAll(out.Bytes(), []byte("\n"), []byte("\r\n")), nil
	}
	return out.Bytes(), nil
}
