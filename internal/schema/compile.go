package schema

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

// Limits on a schema, which may come from a stranger.
const (
	maxSchemaBytes = 1 << 20
	maxSchemaDepth = 128
	maxSubschemas  = 5000 // the compiler is quadratic in their number
	maxSchemaKeys  = 30_000
	maxPathBytes   = 8 << 20 // the library keeps the whole path of each subschema
)

// base is the address under which a schema is compiled.
const base = "toolgate:///schema"

// Compile prepares a schema of draft 2020-12, or of the earlier draft that its
// $schema names. Formats are asserted, and $ref reaches only into the schema itself.
func Compile(raw json.RawMessage) (*Schema, error) {
	if s := findKept(raw); s != nil {
		return s, nil
	}
	s, err := compile(bytes.TrimPrefix(raw, []byte("\uFEFF")))
	if err != nil {
		return nil, fmt.Errorf("invalid schema: %w", err)
	}
	return s, nil
}

func compile(raw []byte) (*Schema, error) {
	if len(raw) > maxSchemaBytes {
		return nil, fmt.Errorf("it is larger than %d MiB", maxSchemaBytes>>20)
	}
	doc, err := parse(raw, maxSchemaDepth)
	if errors.Is(err, errTooDeep) {
		return nil, fmt.Errorf("it is nested more than %d levels deep", maxSchemaDepth)
	} else if err != nil {
		return nil, errors.New(syntaxProblem(err))
	}
	s := &Schema{doc: doc}
	plain, err := load(&s.doc)
	if err == nil && respell(&s.doc) {
		plain, err = load(&s.doc)
	}
	if err != nil {
		return nil, err
	}
	patterns := newPatternSet()
	compiled, err := compileWithLibrary(plain, patterns)
	if err != nil {
		return nil, explainCompileError(err)
	}
	if err := s.link(compiled); err != nil {
		return nil, err
	}
	s.size = s.measure(len(raw)) + patterns.size
	return s, nil
}

// load returns a document in the library's form, if it is within the limits.
func load(doc *value) (any, error) {
	l := loader{anchors: map[string]bool{}}
	plain := l.plain(doc, 0)
	switch faults := l.list(); {
	case len(faults) > 0:
		return nil, fmt.Errorf("at #%s: %s", faults[0].Path, faults[0].Message)
	case l.subschemas > maxSubschemas:
		return nil, fmt.Errorf("it has more than %d subschemas", maxSubschemas)
	case l.keys > maxSchemaKeys:
		return nil, fmt.Errorf("it has more than %d keys", maxSchemaKeys)
	case l.pathBytes > maxPathBytes:
		return nil, fmt.Errorf("the paths of its subschemas take more than %d MiB; use shorter keys", maxPathBytes>>20)
	}
	return plain, nil
}

func compileWithLibrary(doc any, patterns *patternSet) (compiled *jsonschema.Schema, err error) {
	defer func() {
		// A reference can lead the library to parts that its metaschema did not cover.
		if r := recover(); r != nil {
			err = fmt.Errorf("it cannot be compiled: %v", r)
		}
	}()
	c := jsonschema.NewCompiler()
	c.DefaultDraft(jsonschema.Draft2020)
	c.AssertFormat()
	c.UseLoader(jsonschema.SchemeURLLoader{}) // knows no scheme, so loads nothing
	if err := c.AddResource(base, doc); err != nil {
		return nil, err
	}
	c.UseRegexpEngine(patterns.compile)
	compiled, err = c.Compile(base)
	if patterns.budget < 0 {
		return nil, errors.New("its patterns are too large; use minLength and maxLength in place of long repetitions")
	}
	return compiled, err
}

// A loader turns a document into the library's form, and finds what the library would miss.
type loader struct {
	report
	subschemas int // an upper bound: every object and boolean
	keys       int
	pathBytes  int
	anchors    map[string]bool
}

func (l *loader) plain(v *value, pathLength int) any {
	switch v.kind {
	case kindObject:
		l.subschemas++
		l.pathBytes += pathLength
		l.keys += len(v.kids)
		members := make(map[string]any, len(v.kids))
		for i := range v.kids {
			kid := &v.kids[i]
			l.enter(v, i)
			if _, repeated := members[kid.key]; repeated {
				l.add(func() string { return "the key appears more than once" })
			}
			l.noteAnchor(kid)
			members[kid.key] = l.plain(kid, pathLength+len(kid.key))
			l.leave()
		}
		return members
	case kindArray:
		items := make([]any, len(v.kids))
		for i := range v.kids {
			l.enter(v, i)
			items[i] = l.plain(&v.kids[i], pathLength)
			l.leave()
		}
		return items
	case kindNumber:
		if isAbsurd(v.raw) {
			l.add(func() string { return absurdNumber(v) })
		}
		return json.Number(v.raw)
	case kindString:
		return v.text()
	case kindBoolean:
		l.subschemas++
		l.pathBytes += pathLength
		return v.raw == "true"
	}
	return nil
}

// noteAnchor refuses a dynamic anchor that has a rival. Without one, a dynamic
// reference is an ordinary one, and a verdict does not depend on the way to it.
func (l *loader) noteAnchor(m *value) {
	if m.key == "$dynamicAnchor" && m.kind == kindString || m.key == "$recursiveAnchor" && m.raw == "true" {
		if l.anchors[m.text()] {
			l.add(func() string { return "overriding a dynamic anchor is not supported; use $ref" })
		}
		l.anchors[m.text()] = true
	}
}

func explainCompileError(err error) error {
	if load, ok := errors.AsType[*jsonschema.LoadURLError](err); ok {
		return outsideReference(load.URL)
	}
	text := err.Error()
	if invalid, ok := errors.AsType[*jsonschema.SchemaValidationError](err); ok {
		if cause, ok := errors.AsType[*jsonschema.ValidationError](invalid.Err); ok {
			problems := leafErrors(cause, nil)
			slices.Sort(problems)
			text = joinSome(slices.Compact(problems), "; ", 5)
		}
	}
	return errors.New(strings.ReplaceAll(text, base, ""))
}

func leafErrors(err *jsonschema.ValidationError, found []string) []string {
	if len(err.Causes) == 0 {
		return append(found, err.Error())
	}
	for _, cause := range err.Causes {
		found = leafErrors(cause, found)
	}
	return found
}

func outsideReference(url string) error {
	return fmt.Errorf("it refers to %s, but no file or URL is ever loaded: put what $ref needs under $defs, and let $schema name 2020-12 or draft-07",
		quote(clip(strings.TrimPrefix(url, "toolgate:///"))))
}
