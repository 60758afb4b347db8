package wire

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/toolgate/toolgate/internal/wire/rawjson"
	"github.com/toolgate/toolgate/llm"
)

// Pieces joins a string that arrives as many JSON strings.
type Pieces struct {
	text    []byte
	half    []byte // the escape of a surrogate whose other half is in the next piece
	dropped int    // the bytes of an oversized input that were not kept
}

// Add appends a JSON string and returns the text that it added, which is valid until the next call.
func (p *Pieces) Add(piece rawjson.Value) []byte {
	if !piece.IsString() {
		return nil
	}
	if p.half != nil {
		piece, p.half = slices.Concat([]byte(`"`), p.half, piece[1:]), nil
	}
	if cut := len(piece) - len(`\ud800"`); cut > 0 && startsHighSurrogate(piece, cut) {
		p.half = bytes.Clone(piece[cut : len(piece)-1])
		piece = append(piece[:cut:cut], '"')
	}
	start := len(p.text)
	if cap(p.text)-start < len(piece) {
		p.text = slices.Grow(p.text, max(start, len(piece), 64)) // doubling copies less than append does
	}
	// The only error left is bad Unicode, which becomes U+FFFD.
	p.text, _ = jsontext.AppendUnquote(p.text, []byte(piece))
	return p.text[start:]
}

func startsHighSurrogate(s []byte, i int) bool {
	if s[i] != '\\' || s[i+1] != 'u' || s[i+2] != 'd' && s[i+2] != 'D' || !bytes.ContainsAny(s[i+3:i+4], "89abAB") {
		return false
	}
	slashes := i - len(bytes.TrimRight(s[:i], `\`))
	return slashes%2 == 0
}

// AddInput appends a piece of a call's input. Past the limit on inputs it only counts.
func (p *Pieces) AddInput(piece rawjson.Value) {
	p.Add(piece)
	if p.dropped > 0 || len(p.text) > llm.MaxInputBytes {
		p.dropped, p.text = p.dropped+len(p.text), nil
	}
}

// Text returns the whole text.
func (p *Pieces) Text() []byte {
	if p.half != nil {
		return append(slices.Clip(p.text), "\ufffd"...)
	}
	return p.text
}

// Len returns the number of bytes held.
func (p *Pieces) Len() int { return len(p.text) }

// Input returns the text as a call's input, through [llm.SafeInput]. No text means {} only if
// the call is known to have ended.
func (p *Pieces) Input(ended bool) json.RawMessage {
	text := p.Text()
	switch {
	case p.dropped > 0:
		fault := fmt.Sprintf("the input is %d bytes, over the limit of 4 MiB", p.dropped)
		input, _ := json.Marshal(map[string]string{"INVALID_JSON": fault}) // a string cannot fail
		return input
	case !ended && len(bytes.TrimSpace(text)) == 0:
		text = []byte("{")
	}
	return llm.SafeInput(text)
}
