package gateway

import (
	"bytes"
	"slices"

	"github.com/toolgate/toolgate/internal/mediatype"
	"github.com/toolgate/toolgate/internal/wire/rawjson"
	"github.com/toolgate/toolgate/llm"
)

// relabelImages gives each image the media type that its bytes have, since the API refuses any other.
func (x *exchange) relabelImages() {
	for i, message := range x.outgoing.messages {
		if x.outgoing.outlineOf(i, x.request).Plain {
			continue
		}
		if content, changed := relabelEach(message.Content, relabelBlock); changed {
			x.outgoing.edit(i, content)
		}
	}
}

// relabelBlock also covers the images inside a result.
func relabelBlock(block []byte) []byte {
	object := rawjson.Value(mediatype.Relabel(block))
	if inner, changed := relabelEach(slices.Collect(object.Get("content").Elements()), mediatype.Relabel); changed {
		return object.With(rawjson.Member{Name: "content", Value: llm.AppendArray(nil, inner)})
	}
	return object
}

// relabelEach copies the list only if a block changes.
func relabelEach[B ~[]byte](blocks []B, relabel func([]byte) []byte) (_ []B, changed bool) {
	for i, block := range blocks {
		if !bytes.Contains(block, []byte("base64")) {
			continue
		}
		relabelled := relabel(block)
		if bytes.Equal(relabelled, block) {
			continue
		}
		if !changed {
			blocks, changed = slices.Clone(blocks), true
		}
		blocks[i] = relabelled
	}
	return blocks, changed
}
