package llm

import (
	"bytes"
	"cmp"
	"encoding/json"
	"strings"
	"unicode/utf8"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"

	"github.com/toolgate/toolgate/internal/mediatype"
	"github.com/toolgate/toolgate/internal/wire/rawjson"
)

// A Block is one content block, held as its JSON in the Messages API's form. It is never
// decoded and encoded again, so unknown kinds, signatures and big integers survive.
// Blocks are shared: do not modify one.
type Block []byte

// Text returns a text block.
func Text(text string) Block {
	b := make([]byte, 0, len(`{"type":"text","text":""}`)+quotedLen(text))
	return append(rawjson.Quote(b, `{"type":"text","text":`, text), '}')
}

// quotedLen is how long most text is once escaped. A block lasts as long as its run, so spare room adds up.
func quotedLen(text string) int {
	return len(text) + strings.Count(text, `"`) + strings.Count(text, `\`) + strings.Count(text, "\n") + strings.Count(text, "\t")
}

// Image returns an image block. It is labelled by its bytes, since the API refuses a wrong label.
// The given media type is used only if the data is not recognised.
func Image(mediaType string, data []byte) Block {
	mediaType = cmp.Or(mediatype.Of(data), mediaType)
	return inline(mediatype.BlockType(mediaType), mediaType, data)
}

// ImageURL returns a block for an image that the API fetches.
func ImageURL(url string) Block { return linked("image", url) }

// PDF returns a document block.
func PDF(data []byte) Block { return inline("document", mediatype.PDF, data) }

// PDFURL returns a block for a document that the API fetches.
func PDFURL(url string) Block { return linked("document", url) }

// Media returns an image or a document block if the data is a PNG, JPEG, GIF, WebP or PDF file, and
// otherwise nil. The bytes decide, except that text which is stated to be text/* is never media.
func Media(statedType string, data []byte) Block {
	actual := mediatype.Of(data)
	if actual == "" || strings.HasPrefix(statedType, "text/") && utf8.Valid(data) {
		return nil
	}
	return inline(mediatype.BlockType(actual), actual, data)
}

type source struct {
	Type      string `json:"type"`
	MediaType string `json:"media_type,omitzero"`
	Data      []byte `json:"data,omitzero"`
	URL       string `json:"url,omitzero"`
}

func inline(kind, mediaType string, data []byte) Block {
	return mediaBlock(kind, source{Type: "base64", MediaType: mediaType, Data: data})
}

func linked(kind, url string) Block { return mediaBlock(kind, source{Type: "url", URL: url}) }

func mediaBlock(kind string, from source) Block {
	return encode(struct {
		Type   string `json:"type"`
		Source source `json:"source"`
	}{kind, from})
}

// encode is for values made of strings and bytes, which cannot fail. Bad Unicode becomes U+FFFD.
func encode(value any) []byte {
	data, _ := jsonv2.Marshal(value, jsontext.AllowInvalidUTF8(true))
	return data
}

// Type returns the block's kind, such as "text" or "tool_use".
func (b Block) Type() string {
	// The common kinds are answered without parsing: this is asked of every block, often.
	switch {
	case b.begins(`{"type":"text"`):
		return "text"
	case b.begins(`{"type":"tool_use"`):
		return "tool_use"
	case b.begins(`{"type":"tool_result"`):
		return "tool_result"
	case b.begins(`{"type":"thinking"`):
		return "thinking"
	}
	return object(b).Get("type").Text()
}

func (b Block) begins(prefix string) bool {
	return len(b) >= len(prefix) && string(b[:len(prefix)]) == prefix
}

// Text returns the text of a text block, or the text parts of a tool result joined by newlines.
// For other kinds it is empty.
func (b Block) Text() string {
	switch b.Type() {
	case "text":
		return object(b).Get("text").Text()
	case "tool_result":
		content := gjson.GetBytes(b, "content")
		if !content.IsArray() {
			return content.Str
		}
		var parts []string
		for _, text := range content.Get(`#(type=="text")#.text`).Array() {
			parts = append(parts, text.Str)
		}
		return strings.Join(parts, "\n")
	}
	return ""
}

// IsThinking reports whether b is a thinking block, redacted or not.
func (b Block) IsThinking() bool {
	kind := b.Type()
	return kind == "thinking" || kind == "redacted_thinking"
}

// MarshalJSON returns the block itself.
func (b Block) MarshalJSON() ([]byte, error) { return json.RawMessage(b).MarshalJSON() }

// UnmarshalJSON keeps a copy of data.
func (b *Block) UnmarshalJSON(data []byte) error { return (*json.RawMessage)(b).UnmarshalJSON(data) }

// String returns the block's JSON.
func (b Block) String() string { return string(b) }

// object returns data for reading in place, or nil if it is so damaged that a walk could pass its end.
func object(data []byte) rawjson.Value {
	data = bytes.TrimSpace(data)
	if bytes.HasSuffix(data, []byte("}")) {
		return data
	}
	return nil
}
