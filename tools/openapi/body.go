package openapi

import (
	"errors"
	"fmt"
	"maps"
	"mime/multipart"
	"net/textproto"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/toolgate/toolgate/tools/httptool"
)

// A body says how a call's input becomes the body of its request. The fields of a plain object are
// arguments of their own, so that a contract can name them. Any other body is one argument.
type body struct {
	mediaType string
	required  bool

	argument   string          // that holds the whole body; "" if its fields are arguments
	parameters map[string]bool // the arguments that are not fields

	encodings map[string]parameter // of a form's fields, where the description gives one
	names     []string             // of a form's fields
}

func essence(mediaType string) string {
	mediaType, _, _ = strings.Cut(mediaType, ";")
	return strings.ToLower(strings.TrimSpace(mediaType))
}

func isJSON(mediaType string) bool {
	return strings.HasSuffix(essence(mediaType), "/json") || strings.HasSuffix(essence(mediaType), "+json")
}
func isAny(mediaType string) bool {
	return essence(mediaType) == "*/*" || essence(mediaType) == "application/*"
}
func isForm(mediaType string) bool      { return essence(mediaType) == "application/x-www-form-urlencoded" }
func isMultipart(mediaType string) bool { return essence(mediaType) == "multipart/form-data" }
func isText(mediaType string) bool      { return strings.HasPrefix(essence(mediaType), "text/") }

// preferredType returns the one of the types that is best to send, or "" if none can be.
func preferredType(offered []string) string {
	isPlainJSON := func(mediaType string) bool { return essence(mediaType) == "application/json" }
	for _, suits := range []func(string) bool{isPlainJSON, isJSON, isForm, isMultipart, isText, isAny} {
		if i := slices.IndexFunc(offered, suits); i >= 0 {
			return offered[i]
		}
	}
	return ""
}

// bodyOf returns the operation's body, or nil, and adds its arguments to the input.
func (d *description) bodyOf(op *operation, input *inputSchema) (*body, error) {
	declared, err := d.resolve(op.get("requestBody"))
	if err != nil {
		return nil, err
	}
	var offered []string
	for mediaType := range declared.get("content").all() {
		offered = append(offered, mediaType)
	}
	if offered == nil {
		return nil, nil
	}
	b := &body{mediaType: preferredType(offered), required: declared.get("required").isTrue(), parameters: maps.Clone(input.arguments)}
	if b.mediaType == "" {
		return nil, fmt.Errorf("its body is %.200s, and only JSON, forms and text can be sent", strings.Join(offered, " or "))
	}
	content := declared.get("content").get(b.mediaType)
	fields := d.schemas.fieldsOf(content.get("schema"))
	err = d.chooseEncoding(b, content, fields)
	if err != nil {
		return nil, err
	}
	if fields.canJoin(input) {
		// Many descriptions leave "required" out by oversight, so only a written false makes the fields optional.
		return b, fields.addTo(input, declared.get("required").raw() == "false")
	}
	b.argument = input.freeName("body", "request_")
	return b, input.add(b.argument, content.get("schema"), declared.get("description").text(), b.required)
}

// chooseEncoding settles how the body is written, or says why it cannot be.
func (d *description) chooseEncoding(b *body, content *node, fields *fields) error {
	schema, err := d.resolve(content.get("schema"))
	if err != nil {
		return err
	}
	switch kind := schema.get("type").text(); {
	case d.isFile(schema):
		return errors.New("its body is a file, which a model cannot supply")
	case isText(b.mediaType) && kind != "string" && schema != nil:
		return fmt.Errorf("its body is %.100s, but its schema is not that of a string", b.mediaType)
	case isText(b.mediaType):
		b.mediaType = strings.Replace(b.mediaType, "*", "plain", 1)
	case strings.Contains(b.mediaType, "*"):
		b.mediaType = "application/json"
	case isForm(b.mediaType), isMultipart(b.mediaType):
		return d.readForm(b, content, fields)
	}
	return nil
}

func (d *description) readForm(b *body, content *node, fields *fields) error {
	b.encodings, b.names = map[string]parameter{}, fields.names
	for _, name := range fields.names {
		if d.isFile(fields.schemas[name]) {
			return fmt.Errorf("its field %.100q is a file, which a model cannot supply", name)
		}
	}
	for name, encoding := range content.get("encoding").all() {
		p, err := newParameter(name, "query", encoding)
		if err != nil {
			return fmt.Errorf("its field %.100q: %w", name, err)
		}
		p.asJSON = isJSON(encoding.get("contentType").text())
		b.encodings[name] = p
	}
	return nil
}

// isFile reports whether a schema stands for raw bytes, or a list of them.
func (d *description) isFile(schema *node) bool {
	schema, _ = d.resolve(schema) // a bad reference is reported when it is copied
	items, _ := d.resolve(schema.get("items"))
	candidates := []*node{schema, items}
	for _, branch := range schema.get("anyOf").all() { // as in an optional file
		candidates = append(candidates, branch)
	}
	return slices.ContainsFunc(candidates, func(s *node) bool {
		mediaType := s.get("contentMediaType").text()
		isRaw := mediaType != "" && !isText(mediaType) && !isJSON(mediaType) && s.get("contentEncoding") == nil
		return isRaw || s.get("format").text() == "binary"
	})
}

// encode sets the body of the parts, unless it is optional and the input has none.
func (b *body) encode(input gjson.Result, parts *httptool.Parts) (err error) {
	value := b.valueIn(input)
	if !value.Exists() {
		return nil
	}
	mediaType := b.mediaType
	switch {
	case isJSON(mediaType):
		parts.Body = value.Raw
	case isText(mediaType):
		parts.Body = textOf(value)
	case !value.IsObject():
		err = fmt.Errorf("the argument %q is sent as a form, so it must be an object", b.argument)
	case isForm(mediaType):
		parts.Body, err = b.form(value)
	default:
		parts.Body, mediaType, err = b.multipartForm(value)
	}
	parts.Header.Set("Content-Type", mediaType)
	return err
}

func (b *body) valueIn(input gjson.Result) gjson.Result {
	if b.argument != "" {
		return input.Map()[b.argument]
	}
	var members []string
	for key, value := range input.ForEach {
		if !b.parameters[key.Str] {
			members = append(members, key.Raw+":"+value.Raw)
		}
	}
	if members == nil && !b.required {
		return gjson.Result{}
	}
	return gjson.Parse(object(members))
}

func (b *body) form(value gjson.Result) (string, error) {
	var pairs []string
	for key, field := range value.ForEach {
		if field.Type == gjson.Null {
			continue
		}
		p, described := b.encodings[key.Str]
		if !described {
			p = parameter{name: key.Str, style: "form", explode: true, asJSON: field.IsObject()}
		}
		p.taken = b.names
		err := p.checkKeys(field)
		if err != nil {
			return "", fmt.Errorf("the field %q %w", key.Str, err)
		}
		pairs = append(pairs, p.pairs(field)...)
	}
	return strings.Join(pairs, "&"), nil
}

// multipartForm writes a part for each field, and for each item of a list.
func (b *body) multipartForm(value gjson.Result) (text, mediaType string, err error) {
	var out strings.Builder // it never fails, so neither does the writer
	w := multipart.NewWriter(&out)
	for key, field := range value.ForEach {
		if strings.ContainsFunc(key.Str, func(r rune) bool { return r < ' ' || r == '"' || r == '\\' }) {
			return "", "", fmt.Errorf("%q cannot be the name of a form's field", key.Str)
		}
		asJSON := b.encodings[key.Str].asJSON
		items := field.Array()
		if asJSON {
			items = []gjson.Result{field}
		}
		for _, item := range items {
			header := textproto.MIMEHeader{"Content-Disposition": {`form-data; name="` + key.Str + `"`}}
			content := textOf(item)
			if asJSON || item.Type == gjson.JSON {
				header.Set("Content-Type", "application/json")
				content = item.Raw
			}
			part, _ := w.CreatePart(header)
			fmt.Fprint(part, content)
		}
	}
	w.Close()
	return out.String(), w.FormDataContentType(), nil
}
