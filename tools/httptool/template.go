package httptool

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"sync"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"
)

// A template is text with places for arguments.
type template []piece

// A piece is text, then the argument that follows it, if any.
type piece struct{ text, argument string }

type arguments map[string]gjson.Result

var placeholder = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\{\{|\{([\pL_][\pL\pN_.-]*)\}`) })

func parseTemplate(source string) (t template) {
	text, end := "", 0
	for _, at := range placeholder().FindAllStringSubmatchIndex(source, -1) {
		text, end = text+source[end:at[0]], at[1]
		if at[2] < 0 {
			text += "{"
			continue
		}
		t, text = append(t, piece{text, source[at[2]:at[3]]}), ""
	}
	if text += source[end:]; text != "" {
		t = append(t, piece{text: text})
	}
	return t
}

func (t template) names() (names []string) {
	for _, p := range t {
		if p.argument != "" {
			names = append(names, p.argument)
		}
	}
	return names
}

// sole returns the name of the argument that is the whole template, or "".
func (t template) sole() string {
	if len(t) == 1 && t[0].text == "" {
		return t[0].argument
	}
	return ""
}

var errAbsent = errors.New("is missing")

// fill puts in the arguments, each passed through escape if that is set.
func (t template) fill(args arguments, escape func(string) (string, error)) (string, error) {
	var b strings.Builder
	for _, p := range t {
		b.WriteString(p.text)
		if p.argument == "" {
			continue
		}
		text, err := textOf(args[p.argument]), error(nil)
		if args[p.argument].Type == gjson.Null {
			err = errAbsent
		} else if escape != nil {
			text, err = escape(text)
		}
		if err != nil {
			return "", fmt.Errorf("the argument %q %w", p.argument, err)
		}
		b.WriteString(text)
	}
	return b.String(), nil
}

// textOf keeps a number's own digits.
func textOf(value gjson.Result) string {
	if value.Type == gjson.String {
		return value.Str
	}
	return value.Raw
}

// A bodyTemplate is a JSON value whose strings are templates.
type bodyTemplate struct {
	key     string // as JSON, with its colon; "" outside an object
	json    string // a number, boolean or null; or "{}" or "[]", to go around members
	text    template
	members []bodyTemplate
}

func parseBody(value gjson.Result, parse func(string) template) (b bodyTemplate) {
	switch {
	case value.Type == gjson.String:
		return bodyTemplate{text: parse(value.Str)}
	case value.IsObject():
		b.json = "{}"
	case value.IsArray():
		b.json = "[]"
	default:
		return bodyTemplate{json: value.Raw}
	}
	value.ForEach(func(key, member gjson.Result) bool {
		m := parseBody(member, parse)
		if value.IsObject() {
			m.key = key.Raw + ":"
		}
		b.members = append(b.members, m)
		return true
	})
	return b
}

// fill returns the value as JSON, or "" if it needs an argument that is absent.
func (b bodyTemplate) fill(args arguments) string {
	switch {
	case b.members != nil:
		var members []string
		for _, m := range b.members {
			if value := m.fill(args); value != "" {
				members = append(members, m.key+value)
			}
		}
		return b.json[:1] + strings.Join(members, ",") + b.json[1:]
	case b.json != "":
		return b.json
	case b.text.sole() != "":
		return args[b.text.sole()].Raw
	}
	text, err := b.text.fill(args, nil)
	if err != nil {
		return ""
	}
	quoted, _ := jsontext.AppendQuote(nil, text) // it replaces invalid UTF-8
	return string(quoted)
}
