package toolgatetest

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

const (
	maxStrictTools    = 20
	maxStrictOptional = 24
	maxStrictUnions   = 16
)

type strictCounts struct{ tools, optional, unions int }

// isName reports whether s is 1 to limit letters, digits and characters of extra.
func isName(s string, limit int, extra string) bool {
	return s != "" && len(s) <= limit && !strings.ContainsFunc(s, func(c rune) bool {
		return !('a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9' || strings.ContainsRune(extra, c))
	})
}

func (c *checker) checkTools() {
	names := map[string]bool{}
	for i, item := range as[[]any](c.body["tools"]) {
		path, tool := fmt.Sprintf("tools.%d", i), as[object](item)
		c.noteMarker(path, tool)
		name := as[string](tool["name"])
		if name != "" && names[name] {
			c.refuse("tools", "Tool names must be unique, and %s is repeated", name)
		}
		names[name] = true
		if kind := kindOf(tool); kind == "" || kind == "custom" {
			c.checkCustomTool(path+".custom", tool)
		}
	}
	if format := as[object](as[object](c.body["output_config"])["format"]); format != nil {
		c.checkStrict("output_config.format.schema", as[object](format["schema"]))
	}
	switch n := c.strict; {
	case n.tools > maxStrictTools:
		c.refuse("tools", "too many strict tools: %d, and the limit is %d", n.tools, maxStrictTools)
	case n.optional > maxStrictOptional:
		c.refuse("tools", "too many optional parameters in strict schemas: %d, and the limit is %d", n.optional, maxStrictOptional)
	case n.unions > maxStrictUnions:
		c.refuse("tools", "too many parameters with union types in strict schemas: %d, and the limit is %d", n.unions, maxStrictUnions)
	}
}

func (c *checker) checkCustomTool(path string, tool object) {
	if !isName(as[string](tool["name"]), 128, "_-") {
		c.refuse(path+".name", "String should match pattern '^[a-zA-Z0-9_-]{1,128}$'")
	}
	path += ".input_schema"
	schema := as[object](tool["input_schema"])
	if kindOf(schema) != "object" {
		c.refuse(path+".type", "Input should be 'object'")
	}
	if schema["oneOf"] != nil || schema["anyOf"] != nil || schema["allOf"] != nil {
		c.refuse(path, "input_schema does not support oneOf, allOf, or anyOf at the top level")
	}
	for key := range as[object](schema["properties"]) {
		if !isName(key, 64, "_.-") {
			c.refuse(path+".properties", "Property keys should match pattern '^[a-zA-Z0-9_.-]{1,64}$', and %q does not", key)
		}
	}
	if err := c.server.checkDraft(schema); err != nil {
		c.refuse(path, "JSON schema is invalid. It must match JSON Schema draft 2020-12: %v", err)
	}
	if tool["strict"] == true {
		c.strict.tools++
		c.checkStrict(path, schema)
	}
}

var metaSchema = sync.OnceValue(func() *jsonschema.Schema {
	compiler := jsonschema.NewCompiler()
	// Patterns are not Go's, so any is taken. The draft itself is embedded in the library.
	compiler.UseRegexpEngine(func(pattern string) (jsonschema.Regexp, error) {
		if re, err := regexp.Compile(pattern); err == nil {
			return re, nil
		}
		return regexp.Compile("")
	})
	return compiler.MustCompile("https://json-schema.org/draft/2020-12/schema")
})

// checkDraft remembers the schemas that passed, since each turn sends them again.
func (s *Server) checkDraft(schema object) error {
	key := string(encode(schema))
	if _, ok := s.schemas.Load(key); ok {
		return nil
	}
	err := metaSchema().Validate(schema)
	if err == nil {
		s.schemas.Store(key, true)
	}
	return err
}

func (c *checker) checkToolChoice() {
	if c.body["tool_choice"] == nil {
		return
	}
	choice, tools := as[object](c.body["tool_choice"]), as[[]any](c.body["tools"])
	chosen := func(tool any) bool { return as[string](as[object](tool)["name"]) == as[string](choice["name"]) }
	switch kind := kindOf(choice); {
	case kind == "auto" || kind == "none":
	case kind != "any" && kind != "tool":
		c.refuse("tool_choice.type", "Input should be 'auto', 'any', 'tool' or 'none'")
	case !c.model.ForcedToolChoice:
		c.refuse("tool_choice", "type %q is not supported for this model", kind)
	case kindOf(c.body["thinking"]) == "enabled":
		c.refuse("tool_choice", "Thinking may not be enabled when tool_choice forces tool use")
	case kind == "tool" && !slices.ContainsFunc(tools, chosen):
		c.refuse("tool_choice.name", "Tool %q not found in provided tools", choice["name"])
	}
}

func (c *checker) checkStrict(path string, root object) {
	w := strictWalk{c, root, map[string]bool{}}
	w.walk(path, root)
}

// A strictWalk checks a schema that the API is to turn into a grammar.
type strictWalk struct {
	*checker
	root object
	open map[string]bool // by reference: true while its target is being walked, false once it has been
}

func (w strictWalk) walk(path string, schema object) {
	if isObjectSchema(schema) && schema["additionalProperties"] != false {
		w.refuse(path, "For 'object' type, 'additionalProperties' must be explicitly set to false")
	}
	if schema["anyOf"] != nil && (schema["type"] != nil || schema["properties"] != nil) {
		w.refuse(path, "'anyOf' may not have 'type' or 'properties' beside it")
	}
	for _, keyword := range slices.Sorted(maps.Keys(schema)) {
		value, at := schema[keyword], path+"."+keyword
		switch keyword {
		case "properties":
			w.walkProperties(at, as[object](value), as[[]any](schema["required"]))
		case "items":
			w.walk(at, as[object](value))
		case "anyOf", "allOf":
			for i, branch := range as[[]any](value) {
				w.walk(fmt.Sprintf("%s.%d", at, i), as[object](branch))
			}
		case "$defs", "definitions":
			for name := range as[object](value) {
				w.follow(at, "#/"+keyword+"/"+strings.NewReplacer("~", "~0", "/", "~1").Replace(name))
			}
		case "$ref":
			w.follow(at, as[string](value))
		default:
			if !w.allows(keyword, value) {
				w.refuse(at, "'%s' is not supported in a strict schema, with the value %.80s", keyword, encode(value))
			}
		}
	}
}

func isObjectSchema(schema object) bool {
	return schema["type"] == "object" || schema["properties"] != nil || slices.Contains(as[[]any](schema["type"]), "object")
}

func (w strictWalk) walkProperties(path string, properties object, required []any) {
	for _, name := range slices.Sorted(maps.Keys(properties)) {
		property := as[object](properties[name])
		if !slices.Contains(required, any(name)) {
			w.strict.optional++
		}
		if property["anyOf"] != nil || len(as[[]any](property["type"])) > 1 {
			w.strict.unions++
		}
		w.walk(path+"."+name, property)
	}
}

func (w strictWalk) follow(path, ref string) {
	if open, seen := w.open[ref]; seen {
		if open {
			w.refuse(path, "recursive schemas are not supported in strict mode")
		}
		return
	}
	steps := strings.Split(ref, "/")
	target := w.root
	for _, step := range steps[1:] {
		target = as[object](target[strings.NewReplacer("~1", "/", "~0", "~").Replace(step)])
	}
	if steps[0] != "#" || target == nil {
		w.refuse(path, "only local references are supported in strict mode, and %q is not one", ref)
		return
	}
	w.open[ref] = true
	w.walk(path, target)
	w.open[ref] = false
}

var unsupportedPattern = sync.OnceValue(func() *regexp.Regexp {
	// Lookaround, a backreference or a word boundary, unless its first character is escaped.
	return regexp.MustCompile(`^(?s:[^\\]|\\.)*?(\(\?<?[=!]|\\[1-9kbB])`)
})

func (w strictWalk) allows(keyword string, value any) bool {
	compound := func(v any) bool { return is[object](v) || is[[]any](v) }
	switch keyword {
	case "type", "required", "additionalProperties", "default", "title", "description", "examples",
		"deprecated", "readOnly", "writeOnly", "$schema", "$id", "$comment":
		return true
	case "enum":
		return !slices.ContainsFunc(as[[]any](value), compound)
	case "const":
		return !compound(value)
	case "minItems":
		n, ok := integer(value)
		return ok && n <= 1
	case "pattern":
		return !unsupportedPattern().MatchString(as[string](value))
	case "format":
		return slices.Contains(strings.Fields("date-time time date duration email hostname uri ipv4 ipv6 uuid"), as[string](value))
	case "oneOf", "not", "if", "then", "else", "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf",
		"minLength", "maxLength", "maxItems", "uniqueItems", "contains", "minContains", "maxContains", "prefixItems",
		"minProperties", "maxProperties", "patternProperties", "propertyNames", "dependentRequired", "dependentSchemas",
		"unevaluatedItems", "unevaluatedProperties":
		return false
	}
	return !w.model.StandardKeywords
}
