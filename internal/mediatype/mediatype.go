// Package mediatype names images and PDFs by their first bytes. The API refuses an image whose
// stated type is wrong, and file names, servers and clients often state a wrong one.
package mediatype

import (
	"bytes"
	"encoding/base64"

	"github.com/toolgate/toolgate/internal/wire/rawjson"
)

// PDF is the only type of document that the API takes as base64. Every other type here is an image's.
const PDF = "application/pdf"

// Of returns the media type of a PNG, JPEG, GIF, WebP or PDF file, and "" for anything else.
func Of(data []byte) string {
	starts := func(signature string) bool { return bytes.HasPrefix(data, []byte(signature)) }
	switch {
	case starts("\x89PNG"):
		return "image/png"
	case starts("\xff\xd8\xff"):
		return "image/jpeg"
	case starts("GIF87a"), starts("GIF89a"):
		return "image/gif"
	case starts("RIFF") && len(data) >= 12 && string(data[8:12]) == "WEBP":
		return "image/webp"
	case starts("%PDF-"):
		return PDF
	}
	return ""
}

// OfBase64 is [Of] for data in standard base64. It decodes only the start.
func OfBase64(encoded []byte) string {
	const enough = 16 // characters, for the 12 bytes of the longest signature
	start, _ := base64.StdEncoding.AppendDecode(nil, encoded[:min(len(encoded), enough)])
	return Of(start)
}

// BlockType returns the type of the content block that holds data of this media type.
func BlockType(mediaType string) string {
	if mediaType == PDF {
		return "document"
	}
	return "image"
}

// Relabel returns an image block with the media type that its base64 data has. It returns any other
// block as it is, and so an image whose label is right or whose data is not recognised.
func Relabel(block []byte) []byte {
	object := rawjson.Value(bytes.TrimSpace(block))
	if !bytes.HasSuffix(object, []byte("}")) || object.Get("type").Text() != "image" {
		return block
	}
	source := object.Get("source")
	actual := OfBase64(source.Get("data").Bytes())
	if actual == "" || actual == source.Get("media_type").Text() {
		return block
	}
	source = source.With(rawjson.Member{Name: "media_type", Value: rawjson.Quote(nil, "", actual)})
	kind := rawjson.Quote(nil, "", BlockType(actual))
	return object.With(rawjson.Member{Name: "type", Value: kind}, rawjson.Member{Name: "source", Value: source})
}
