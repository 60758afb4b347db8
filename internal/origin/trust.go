package origin

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/toolgate/toolgate/internal/toolname"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/llm"
)

// A Trust lists the results, and the fields of results, that no outsider can write. The zero value
// lists none.
type Trust struct {
	name    string // a digest of the sources, the same in every process
	sources []source
}

type source struct {
	tool   string
	fields []string // each is a member of the one before; none for the whole result
}

// NewTrust reads a list of TOOL and TOOL.FIELD, in which * stands for any text.
func NewTrust(sources ...string) (Trust, error) {
	var t Trust
	if len(sources) == 0 {
		return t, nil
	}
	sources = slices.Compact(slices.Sorted(slices.Values(sources)))
	for _, text := range sources {
		parts := strings.Split(text, ".")
		if slices.Contains(parts, "") {
			return Trust{}, fmt.Errorf("the trusted source %q must be TOOL or TOOL.FIELD", text)
		}
		t.sources = append(t.sources, source{parts[0], parts[1:]})
	}
	sum := sha256.Sum256([]byte(strings.Join(sources, "\n")))
	t.name = hex.EncodeToString(sum[:8])
	return t, nil
}

// Equal reports whether two trusts list the same sources.
func (t Trust) Equal(other Trust) bool { return t.name == other.name }

// Lists reports whether a tool's results, or some of their fields, are trusted.
func (t Trust) Lists(tool string) bool {
	return slices.ContainsFunc(t.sources, func(s source) bool { return toolname.Matches(s.tool, tool) })
}

// divide returns the texts of a passage that vouch for the values in them, and reports whether it
// also has untrusted text. The passage must have its content.
func (t Trust) divide(p *journal.Passage) (trusted []string, taints bool) {
	switch p.Author {
	case journal.ByOperator:
		if p.Unconfirmed {
			return nil, false
		}
		return textsOf(p), false
	case journal.ByUser, journal.ByModel, journal.ByRuntime:
		return nil, false
	case journal.ByTool:
		return t.divideResult(p)
	}
	return nil, true
}

// divideResult trusts nothing in an error, which tends to repeat what the tool was asked.
func (t Trust) divideResult(p *journal.Passage) (trusted []string, taints bool) {
	d := divider{}
	for _, s := range t.sources {
		switch {
		case !toolname.Matches(s.tool, p.Tool):
		case len(s.fields) > 0:
			d.fields = append(d.fields, s.fields)
		case p.Failed:
			return nil, false
		default:
			return textsOf(p), false
		}
	}
	result, _ := p.Content[0].ToolResult()
	for _, text := range []string{result.Text, p.Output} {
		if parsed, isJSON := parseJSON(text); isJSON && !p.Failed {
			d.walk(parsed, nil)
		} else if !llm.IsBlank(text) {
			d.taints = true
		}
	}
	return d.trusted, d.taints || len(result.Media) > 0
}

// A divider sorts the parts of a JSON result.
type divider struct {
	fields  [][]string
	trusted []string
	taints  bool
}

func (d *divider) walk(v gjson.Result, path []string) {
	switch {
	case d.isTrusted(path):
		d.trusted = appendStrings(d.trusted, v, true)
	case v.IsObject():
		for key, member := range v.ForEach {
			inner := append(path, key.Str)
			d.taints = d.taints || !isFieldName(key.Str) && !d.isTrusted(inner)
			d.walk(member, inner)
		}
	case v.IsArray():
		for _, element := range v.ForEach {
			d.walk(element, path)
		}
	case v.Type == gjson.Number, v.Str != "":
		d.taints = true
	}
}

func (d *divider) isTrusted(path []string) bool {
	return slices.ContainsFunc(d.fields, func(fields []string) bool {
		return len(fields) <= len(path) && slices.EqualFunc(fields, path[len(path)-len(fields):], toolname.Glob)
	})
}

// isFieldName tells the keys that a programmer chose from those that are data.
func isFieldName(key string) bool {
	const longest = 40
	return len(key) <= longest && lengthWhile(strings.ToLower(key), func(r rune) bool { return isLetter(r) || isDigit(r) || r == '_' || r == '-' }) == len(key)
}
