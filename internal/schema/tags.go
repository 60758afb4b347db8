package schema

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/invopop/jsonschema"
)

// splitTag splits a jsonschema tag at the commas that have no backslash before them.
func splitTag(tag string) (items []string) {
	for item := range strings.SplitSeq(tag, ",") {
		if last := len(items) - 1; last >= 0 && strings.HasSuffix(items[last], `\`) {
			items[last] += "," + item
		} else if item != "" {
			items = append(items, item)
		}
	}
	return items
}

// applyTags narrows a field's schema by its tags, and refuses any that would have no effect.
func applyTags(s, parent *jsonschema.Schema, f field, tags []string) error {
	if _, readable := f.Tag.Lookup("jsonschema"); !readable && strings.Contains(string(f.Tag), `jsonschema:`) {
		return errors.New(`the jsonschema tag is malformed; a backslash in it must be doubled, as in pattern=^\\d+$`)
	}
	ofType := s.Description
	if len(tags) > 0 || strings.Contains(string(f.Tag), "jsonschema_") {
		if s.Items == nil && slices.Contains(tags, "type=array") {
			s.Items = &jsonschema.Schema{}
		}
		replaceEnum(s, tags)
		groups := runTags(s, f.name, f.Tag)
		parent.OneOf, parent.AnyOf = joinGroups(parent.OneOf, groups.OneOf), joinGroups(parent.AnyOf, groups.AnyOf)
	}
	s.Description = cmp.Or(s.Description, ofType)
	for _, tag := range tags {
		switch {
		case tag == "required" || tag == "nullable":
		case !strings.Contains(tag, "="):
			return fmt.Errorf(`the jsonschema tag has %q, which is not key=value; write a comma in a value as \\, or use jsonschema_description`, tag)
		case s.Type == "" && !takesEffect(s, tag):
			return fmt.Errorf("the jsonschema tag %q would be ignored: the field has no single JSON type; state one, as in type=string", tag)
		case !takesEffect(s, tag):
			return fmt.Errorf("the jsonschema tag %q would be ignored: it is not a valid keyword and value for a JSON %s", tag, s.Type)
		}
	}
	return nil
}

// runTags has the library apply a tag to s. The library reads tags only from
// struct fields, so it is shown a struct of one field, whose schema is returned.
func runTags(s *jsonschema.Schema, name string, tag reflect.StructTag) *jsonschema.Schema {
	stand := reflect.TypeFor[int]()
	r := jsonschema.Reflector{
		Anonymous:      true,
		DoNotReference: true,
		KeyNamer:       func(string) string { return name },
		Mapper: func(t reflect.Type) *jsonschema.Schema {
			if t == stand {
				return s
			}
			return nil
		},
	}
	tag = `json:"" ` + tag // the first wins: the name and its options are settled already
	return r.ReflectFromType(reflect.StructOf([]reflect.StructField{{Name: "F", Type: stand, Tag: tag}}))
}

// joinGroups adds a field's oneof_required or anyof_required groups to those of its struct.
func joinGroups(groups, more []*jsonschema.Schema) []*jsonschema.Schema {
	for _, g := range more {
		if i := slices.IndexFunc(groups, func(old *jsonschema.Schema) bool { return old.Title == g.Title }); i >= 0 {
			groups[i].Required = append(groups[i].Required, g.Required...)
		} else {
			groups = append(groups, g)
		}
	}
	return groups
}

// takesEffect tries one key=value on a blank schema of the same type.
func takesEffect(like *jsonschema.Schema, tag string) bool {
	switch key, text, _ := strings.Cut(tag, "="); key {
	case "description", "title", "type", "oneof_required", "anyof_required":
		return true
	case "uniqueItems": // the library reads any value as true
		return text == "true" && like.Type == "array"
	case "readOnly", "writeOnly":
		if text == "false" {
			return true
		}
	}
	blank := func() *jsonschema.Schema {
		s := &jsonschema.Schema{Type: like.Type}
		if like.Items != nil {
			s.Items = &jsonschema.Schema{Type: like.Items.Type}
		}
		return s
	}
	s := blank()
	runTags(s, "F", reflect.StructTag("jsonschema:"+strconv.Quote(tag)))
	if s.Items != nil && s.Items.Type != "string" {
		s.Items.Pattern, s.Items.Format = "", "" // they mean nothing there
	}
	return !reflect.DeepEqual(s, blank())
}

// replaceEnum lets a field's enum stand for that of its type, which the library would add it to.
func replaceEnum(s *jsonschema.Schema, tags []string) {
	if slices.ContainsFunc(tags, func(tag string) bool { return strings.HasPrefix(tag, "enum=") }) {
		cmp.Or(s.Items, s).Enum = nil
	}
}
