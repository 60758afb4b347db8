package draft

import (
	"cmp"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"
	"unicode/utf16"

	"github.com/dustin/go-humanize/english"

	"github.com/toolgate/toolgate/internal/escape"
	"github.com/toolgate/toolgate/internal/wire/rawjson"
)

// A candidate is a constraint that held in every call.
type candidate struct{ label, rule, evidence string }

var (
	idName = regexp.MustCompile(`(^|_)(id|ID|number|no)$|[a-z](Id|ID)$`)
	// readName matches the tools that by their names change nothing, so that a repeat does no harm.
	readName = regexp.MustCompile(`(?i)^(get|read|list|search|find|fetch|look|query|check|view|show|describe|calculate)`)
)

func (w *writer) candidates(t *tool) (all []candidate) {
	for _, f := range t.input.stated() {
		if !compiles("task t:\n    inputs: %s: Integer\n    constraints: %[1]s > 0 and 1 + %[1]s > 0", f.name) {
			continue // it is a keyword
		}
		calls := english.Plural(f.count, "call", "")
		add := func(suffix, rule, evidence string) {
			if t.input.isOptional(f) {
				rule = f.name + " != null implies " + rule
			}
			all = append(all, candidate{label(f.name, suffix), rule, evidence + ", in " + calls})
		}
		isID := idName.MatchString(f.name)
		isChoice := !isID && f.kinds&^null == text && !f.isVarious && f.count >= max(3, 2*len(f.choices))
		rule, from := w.sourceRule(t, f)
		if rule != "" && (isID || !isChoice && f.kind() == text) {
			add("known", rule, "always came from "+from)
		}
		if isID && (f.kind() == text || f.kind() == integer) && f.count > 1 && !t.repeated[f.name] && !readName.MatchString(w.tasks[t]) {
			add("once", fmt.Sprintf("not any(%s.input.%s == %[2]s for %[1]s in calls(%[3]s))", t.unused("c"), f.name, w.tasks[t]), "was never repeated in a conversation")
		}
		if isChoice {
			add("values", f.name+" in "+choiceList(f.choices), "took "+english.Plural(len(f.choices), "value", ""))
		}
		if isNumber := f.kind() == integer || f.kind() == decimal; isNumber && !isID && f.count > 1 && math.Max(-f.low.value, f.high.value) < 1e15 {
			add("range", fmt.Sprintf("%s <= %s <= %s", f.low.text, f.name, f.high.text), "stayed in this range")
		}
	}
	return all
}

func label(field, suffix string) string {
	words := strings.FieldsFunc(strings.ToLower(field), func(r rune) bool { return r == '_' })
	if len(words) == 0 || words[0][0] <= '9' {
		words = slices.Insert(words, 0, "field")
	}
	return strings.Join(append(words, suffix), "-")
}

// choiceList escapes what could end the comment that it stands in, or hide in a terminal.
func choiceList(choices []string) string {
	var quoted []string
	for _, choice := range slices.Sorted(slices.Values(choices)) {
		literal := string(rawjson.Quote(nil, "", choice))
		if escape.Exact(literal) != literal {
			literal = asciiOnly(literal)
		}
		quoted = append(quoted, literal)
	}
	return "[" + strings.Join(quoted, ", ") + "]"
}

func asciiOnly(literal string) string {
	var out strings.Builder
	for _, unit := range utf16.Encode([]rune(literal)) {
		if unit < 0x7f {
			out.WriteByte(byte(unit))
		} else {
			fmt.Fprintf(&out, `\u%04x`, unit)
		}
	}
	return out.String()
}

// unused returns a name for a variable that no field of the tool's input has.
func (t *tool) unused(name string) string {
	for t.input.field(name) != nil {
		name += "_"
	}
	return name
}

// sourceRule returns a rule that a field's value is in an earlier result, and that result's tool.
// Of several sources it prefers a result to an input, then a field of the same name, then a short path.
func (w *writer) sourceRule(t *tool, f *field) (rule, from string) {
	rank := func(s source) int {
		rank := strings.Count(s.path, separator)
		if !strings.HasSuffix(s.path, separator+f.name) {
			rank += 10
		}
		if strings.HasPrefix(s.path, "input") {
			rank += 100
		}
		return rank
	}
	for _, s := range slices.SortedFunc(slices.Values(t.sources[f.name]), func(a, b source) int {
		return cmp.Or(rank(a)-rank(b), cmp.Compare(a.tool.name, b.tool.name), cmp.Compare(a.path, b.path))
	}) {
		if rule := w.ruleFor(t, f, s); rule != "" {
			return rule, "an earlier " + w.tasks[s.tool]
		}
	}
	return "", ""
}

// ruleFor returns "" if the types in the draft do not reach a source.
func (w *writer) ruleFor(t *tool, f *field, from source) string {
	steps, r := strings.Split(from.path, separator), t.unused("r")
	at, value, loops := &from.tool.output, r+"."+steps[0], fmt.Sprintf("for %s in results(%s)", r, w.tasks[from.tool])
	switch {
	case w.tasks[from.tool] == "":
		return ""
	case steps[0] == "input":
		at = &from.tool.input
	case from.tool.hasTextOutput:
		at = &shape{kinds: text}
	case !at.hasType():
		return ""
	}
	mayBeNull := false
	for i, step := range steps[1:] {
		variable, kind := t.unused(string(rune('u'+i))), at.kind()
		if mayBeNull && kind != entity {
			value = "(" + value + " ?? " + map[kinds]string{list: "[]", dict: "{}"}[kind] + ")"
		}
		switch inner := at.field(step); {
		case kind == entity && slices.Contains(at.stated(), inner):
			value += markIf(mayBeNull) + "." + step
			at, mayBeNull = &inner.shape, mayBeNull || at.isOptional(inner)
			continue
		case kind == list && step == eachElement:
			at = at.element
		case kind == dict && step == eachValue:
			at, value = at.element, "values("+value+")"
		case kind == dict && step == eachKey:
			at, value = &shape{kinds: text}, "keys("+value+")"
		default:
			return ""
		}
		loops += fmt.Sprintf(" for %s in %s", variable, value)
		value, mayBeNull = variable, at.kinds&null != 0
	}
	if at.kind() != f.kind() {
		return ""
	}
	return fmt.Sprintf("any(%s == %s %s)", value, f.name, loops)
}
