package completions

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/toolgate/toolgate/internal/mediatype"
	"github.com/toolgate/toolgate/internal/wire"
	"github.com/toolgate/toolgate/internal/wire/rawjson"
	"github.com/toolgate/toolgate/llm"
)

// content reads a string or an array of parts, leaving out blank text.
func (d *decoder) content(value rawjson.Value, mediaAllowed bool) (llm.Content, error) {
	if value.IsString() || value.IsNull() {
		return d.appendText(d.newList(), value), nil
	}
	if !value.IsArray() {
		return nil, errors.New("content must be a string or an array of parts")
	}
	blocks, parts := d.newList(), rawjson.NewCursor(value)
	for range parts.Elements() {
		switch part := readPart(parts); string(part.kind) {
		case "text", "input_text", "output_text": // the last two are the Responses API's
			blocks = d.appendText(blocks, part.text)
		case "refusal":
			blocks = d.appendText(blocks, part.whole.Get("refusal"))
		default:
			block, err := media(string(part.kind), part.whole)
			if err == nil && !mediaAllowed {
				err = errors.New("only user and tool messages can hold images and files")
			}
			if err != nil {
				return nil, err
			}
			blocks = append(blocks, block)
		}
	}
	return blocks, nil
}

// A part is one element of a message's content.
type part struct {
	kind        []byte
	text, whole rawjson.Value
}

// readPart takes a string for a part of text. The first of a repeated name counts.
func readPart(c *rawjson.Cursor) (p part) {
	if c.AtString() {
		return part{kind: []byte("text"), text: c.Value()}
	}
	var kind rawjson.Value
	p.whole = c.Span(func() {
		for name := range c.Members() {
			switch {
			case kind == nil && string(name) == "type":
				kind = c.Value()
			case p.text == nil && string(name) == "text":
				p.text = c.Value()
			}
		}
	})
	p.kind = kind.Bytes()
	return p
}

// isParts tells an array of content parts from a tool's own array.
func isParts(value rawjson.Value) bool {
	found := false
	for part := range value.Elements() {
		switch kind := part.Get("type").Text(); kind {
		case "text", "image_url", "file", "input_audio":
			found = part.Get(kind) != nil
		case "input_text", "output_text", "input_image", "input_file":
			found = true
		default:
			found = false
		}
		if !found {
			return false
		}
	}
	return found
}

func (d *decoder) appendText(blocks llm.Content, text rawjson.Value) llm.Content {
	if isBlank(text) {
		return blocks
	}
	return append(blocks, wire.TextBlock(text))
}

// isBlank decodes a string only if its first character leaves the answer open.
func isBlank(text rawjson.Value) bool {
	if len(text) > 2 && text.IsString() && text[1] > ' ' && text[1] < utf8.RuneSelf && text[1] != '\\' {
		return false
	}
	return len(bytes.TrimSpace(text.Bytes())) == 0
}

// label puts the speaker's name before the content, since Claude's messages have no place for it.
func label(name string, content llm.Content) llm.Content {
	if name == "" || len(content) == 0 {
		return content
	}
	rest, ok := bytes.CutPrefix(content[0], []byte(`{"type":"text","text":"`))
	if !ok {
		return slices.Insert(content, 0, llm.Text(name+":"))
	}
	start := llm.Text(name + ": ")
	content[0] = append(start[:len(start)-len(`"}`)], rest...)
	return content
}

func media(kind string, part rawjson.Value) (llm.Block, error) {
	switch kind {
	case "image_url", "input_image":
		url := part.Get("image_url")
		if url.IsObject() {
			url = url.Get("url")
		}
		if text := url.Bytes(); isWebURL(text) {
			return llm.ImageURL(string(text)), nil
		}
		if block := inline(url.Bytes()); block != nil {
			return block, nil
		}
		return nil, errors.New("an image must be an http(s) URL, or a base64 data URL of a PNG, JPEG, GIF or WebP")
	case "file", "input_file":
		file := details(part)
		if url := file.Get("file_url").Bytes(); isWebURL(url) {
			return llm.PDFURL(string(url)), nil
		}
		data := file.Get("file_data").Bytes()
		if block := inline(data); block != nil {
			return block, nil
		}
		if block := textDocument(data); block != nil {
			return block, nil
		}
		return nil, errors.New("a file must have file_data that is a PDF, an image or a text/* data URL, in base64")
	}
	return nil, fmt.Errorf("content of type %.40q is not supported", kind)
}

func isWebURL(text []byte) bool {
	return bytes.HasPrefix(text, []byte("https://")) || bytes.HasPrefix(text, []byte("http://"))
}

// splitDataURL returns the stated media type and the base64 data. Text that is no data URL is taken for the data itself.
func splitDataURL(url []byte) (statedType string, data []byte) {
	head, data, found := bytes.Cut(url, []byte(";base64,"))
	if !found {
		return "", url
	}
	return strings.TrimPrefix(strings.ToLower(string(head)), "data:"), data
}

// inline returns a block for an image or a PDF, labelled by its bytes, or else nil.
func inline(url []byte) llm.Block {
	_, data := splitDataURL(url)
	mediaType := mediatype.OfBase64(data)
	if mediaType == "" {
		return nil
	}
	b := rawjson.Quote(make([]byte, 0, len(data)+128), `{"type":`, mediatype.BlockType(mediaType))
	b = rawjson.Quote(b, `,"source":{"type":"base64","media_type":`, mediaType)
	return append(rawjson.Quote(b, `,"data":`, data), "}}"...)
}

// textDocument returns a block for a data URL of UTF-8 text, or else nil.
func textDocument(url []byte) llm.Block {
	statedType, data := splitDataURL(url)
	text, err := base64.StdEncoding.AppendDecode(nil, data)
	if !strings.HasPrefix(statedType, "text/") || err != nil || !utf8.Valid(text) || llm.IsBlank(string(text)) {
		return nil
	}
	source := object{"type": "text", "media_type": "text/plain", "data": string(text)}
	return llm.Block(encode(object{"type": "document", "source": source}))
}
