package completions

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/toolgate/toolgate/internal/wire"
	"github.com/toolgate/toolgate/internal/wire/rawjson"
	"github.com/toolgate/toolgate/llm"
)

// content reads a string or an array of parts, leaving out blank text.
func (d *decoder) content(value rawjson.Value, mediaAllowed bool) (llm.Content, error) {
	if value.IsString() || value.IsNull() {
		return d.appendText(d.newList(), value), nil
	}
	if !value.IsArray() && !d.tolerant {
		return nil, errors.New("content must be a string or an array of parts")
	}
	var blocks llm.Content
	for part := range value.Elements() {
		switch kind := part.Get("type").Text(); {
		case part.IsString():
			blocks = d.appendText(blocks, part)
		case kind == "text", kind == "refusal":
			blocks = d.appendText(blocks, part.Get(kind))
		default:
			block, err := media(kind, part)
			if err == nil && !mediaAllowed {
				err = errors.New("only user and tool messages can hold images and files")
			}
			if err == nil {
				blocks = append(blocks, block)
			} else if !d.tolerant {
				return nil, err
			}
		}
	}
	return blocks, nil
}

// isParts tells an array of content parts from a tool's own array.
func isParts(value rawjson.Value) bool {
	found := false
	for part := range value.Elements() {
		switch kind := part.Get("type").Text(); kind {
		case "text", "image_url", "file", "input_audio":
			if found = part.Get(kind) != nil; found {
				continue
			}
		}
		return false
	}
	return found
}

func (d *decoder) appendText(blocks llm.Content, text rawjson.Value) llm.Content {
	if isBlank(text) {
		return blocks
	}
	return append(blocks, wire.TextBlock(&d.room, text))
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
	case "image_url":
		url := part.Get(kind)
		if url.IsObject() {
			url = url.Get("url")
		}
		if text := url.Bytes(); bytes.HasPrefix(text, []byte("https://")) || bytes.HasPrefix(text, []byte("http://")) {
			return llm.ImageURL(string(text)), nil
		}
		if block := inline("image", url, "image/png", "image/jpeg", "image/gif", "image/webp"); block != nil {
			return block, nil
		}
		return nil, errors.New("an image must be an http(s) URL, or a base64 data URL of a PNG, JPEG, GIF or WebP")
	case "file":
		if block := inline("document", part.Get(kind).Get("file_data"), "application/pdf"); block != nil {
			return block, nil
		}
		return nil, errors.New("a file must have file_data that is a base64 data URL of a PDF")
	}
	return nil, fmt.Errorf("content of type %.40q is not supported", kind)
}

// inline returns a block for a data URL of one of the media types, or else nil.
func inline(kind string, url rawjson.Value, mediaTypes ...string) llm.Block {
	head, data, _ := bytes.Cut(url.Bytes(), []byte(";base64,"))
	mediaType, isData := strings.CutPrefix(strings.ToLower(string(head)), "data:")
	mediaType, _, _ = strings.Cut(strings.Replace(mediaType, "image/jpg", "image/jpeg", 1), ";")
	if !isData || len(data) == 0 || !slices.Contains(mediaTypes, mediaType) {
		return nil
	}
	b := rawjson.Quote(make([]byte, 0, len(data)+128), `{"type":`, kind)
	b = rawjson.Quote(b, `,"source":{"type":"base64","media_type":`, mediaType)
	return append(rawjson.Quote(b, `,"data":`, data), "}}"...)
}
