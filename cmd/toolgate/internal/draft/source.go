package draft

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/dustin/go-humanize/english"

	"github.com/toolgate/toolgate/ape"
	"github.com/toolgate/toolgate/internal/toolname"
)

const heading = `# A draft, from %s in %s. It states the types that were seen.
# Each constraint in a comment held in every call. Remove the # from those that must hold, and delete the rest.
`

// A writer makes the source of a draft.
type writer struct {
	tasks    map[*tool]string // the name of each tool's task
	entities strings.Builder
	bodies   map[string]string // the name of the entity that has each list of fields
	names    map[string]bool   // of types
}

// Source returns the draft as an APE file, which it has compiled.
func (d *Draft) Source() (string, error) {
	w := &writer{tasks: d.taskNames(), bodies: map[string]string{}, names: map[string]bool{}}
	var top, tasks strings.Builder
	calls := d.malformed
	for _, key := range slices.Sorted(maps.Keys(d.tools)) {
		t := d.tools[key]
		calls += t.calls
		if w.tasks[t] == "" {
			fmt.Fprintf(&tasks, "\n# The tool %+.100q cannot be the name of a task. Give it a rule: rule on \"NAME\".\n", t.name)
		} else {
			w.writeTask(&tasks, t)
		}
	}
	fmt.Fprintf(&top, heading, english.Plural(calls, "call", ""), english.Plural(d.conversations, "conversation", ""))
	if d.malformed > 0 {
		fmt.Fprintf(&top, "# It leaves out %s whose input was not valid.\n", english.Plural(d.malformed, "call", ""))
	}
	source := top.String() + tasks.String() + w.entities.String()
	if _, err := ape.Compile("draft.ape", source); err != nil {
		return "", fmt.Errorf("the draft does not compile: %w", err)
	}
	return source, nil
}

// taskNames leaves out an MCP server's prefix, unless another tool would then share the contract.
func (d *Draft) taskNames() map[*tool]string {
	sharing := map[string]int{}
	for plain := range d.tools {
		sharing[toolname.Bare(plain)]++
	}
	names := map[*tool]string{}
	for plain, t := range d.tools {
		name := t.name
		if sharing[toolname.Bare(plain)] == 1 {
			name = toolname.Bare(name)
		}
		name = strings.ReplaceAll(name, "-", "_")
		if identifier.MatchString(name) && compiles("task %s:\n    inputs: a: String\n    constraints: is_empty(calls(%[1]s))", name) {
			names[t] = name
		}
	}
	return names
}

func compiles(format string, args ...any) bool {
	_, err := ape.Compile("draft.ape", fmt.Sprintf(format, args...))
	return err == nil
}

func (w *writer) writeTask(out *strings.Builder, t *tool) {
	name := w.tasks[t]
	fmt.Fprintf(out, "\n# %s\ntask %s:\n", english.Plural(t.calls, "call", ""), name)
	if inputs := w.fieldLines(&t.input, "        "); inputs != "" {
		out.WriteString("    inputs:\n" + inputs)
	}
	if output := w.outputType(t); output != "" {
		label := "result"
		for t.input.field(label) != nil {
			label += "_"
		}
		fmt.Fprintf(out, "    outputs: %s: %s\n", label, output)
	}
	out.WriteString("    constraints:\n")
	for _, c := range w.candidates(t) {
		fmt.Fprintf(out, "        # - @%s %s  # %s\n", c.label, c.rule, c.evidence)
	}
}

// outputType returns "" if there were no results, or none of a type that is worth stating.
func (w *writer) outputType(t *tool) string {
	switch {
	case t.hasTextOutput, !t.output.hasType():
		return "String"
	case t.output.kind() == other:
		return ""
	}
	subject := w.tasks[t]
	for _, verb := range []string{"get_", "read_", "fetch_", "lookup_"} {
		subject = strings.TrimPrefix(subject, verb)
	}
	if subject == w.tasks[t] {
		subject += "_result"
	}
	return w.typeOf(&t.output, subject)
}

// stated returns the fields that a contract can list. It leaves out those whose names differ only in
// letter case, since a contract that lists one refuses the other.
func (s *shape) stated() []*field {
	return slices.DeleteFunc(slices.Clone(s.fields), func(f *field) bool {
		isTwin := func(other *field) bool { return other != f && strings.EqualFold(other.name, f.name) }
		return !identifier.MatchString(f.name) || !f.hasType() || slices.ContainsFunc(s.fields, isTwin)
	})
}

func (w *writer) fieldLines(s *shape, indent string) string {
	var lines strings.Builder
	for _, f := range s.stated() {
		fmt.Fprintf(&lines, "%s%s: %s%s\n", indent, f.name, w.typeOf(&f.shape, f.name), markIf(s.isOptional(f)))
	}
	return lines.String()
}

func markIf(isOptional bool) string {
	if isOptional {
		return "?"
	}
	return ""
}

var typeNames = map[kinds]string{
	boolean: "Boolean", integer: "Integer", decimal: "Decimal", text: "String", date: "Date", dateTime: "DateTime", other: "Any",
}

// typeOf declares the entities that a shape needs, and names them after a subject.
func (w *writer) typeOf(s *shape, subject string) string {
	kind := s.kind()
	if kind == entity {
		return w.entity(s, subject)
	} else if kind != list && kind != dict {
		return typeNames[kind]
	}
	element := "Any"
	if s.element != nil {
		element = w.typeOf(s.element, singular(subject)) + markIf(s.element.kinds&null != 0)
	}
	if kind == list {
		return "List<" + element + ">"
	}
	return "Dict<" + element + ">"
}

func (w *writer) entity(s *shape, subject string) string {
	body := w.fieldLines(s, "    ")
	if body == "" {
		return "Dict<Any>"
	}
	if w.bodies[body] == "" {
		name := typeName(subject)
		for n := 2; w.names[name] || !compiles("entity %s: a: String", name); n++ {
			name = typeName(subject) + strconv.Itoa(n)
		}
		w.bodies[body], w.names[name] = name, true
		fmt.Fprintf(&w.entities, "\nentity %s:\n%s", name, body)
	}
	return w.bodies[body]
}

func singular(noun string) string {
	if stem, ok := strings.CutSuffix(noun, "ies"); ok {
		return stem + "y"
	} else if strings.HasSuffix(noun, "ss") {
		return noun
	}
	return strings.TrimSuffix(noun, "s")
}

func typeName(subject string) string {
	var name strings.Builder
	for word := range strings.SplitSeq(subject, "_") {
		if word != "" {
			name.WriteString(strings.ToUpper(word[:1]) + word[1:])
		}
	}
	if name.Len() == 0 || !unicode.IsLetter(rune(name.String()[0])) {
		return "Item" + name.String()
	}
	return name.String()
}
