package schema

import (
	"encoding/json"
	"strings"
	"sync"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	jsonv1 "github.com/go-json-experiment/json/v1"
)

// Encode returns a value's JSON as encoding/json does, without the HTML escapes, which cost tokens
// and help no model. It streams, since a buffer that doubles takes four times a large result's size.
func Encode(value any) (string, error) {
	var written pieces
	if err := jsonv2.MarshalWrite(&written, value, encodingOptions()); err != nil {
		return "", err
	}
	return strings.Join(written, ""), nil
}

type pieces []string

func (p *pieces) Write(piece []byte) (int, error) {
	*p = append(*p, string(piece))
	return len(piece), nil
}

var encodingOptions = sync.OnceValue(func() jsonv2.Options {
	return jsonv2.JoinOptions(jsonv1.DefaultOptionsV1(), jsontext.EscapeForHTML(false),
		jsonv2.WithMarshalers(jsonv2.MarshalToFunc(func(enc *jsontext.Encoder, n json.Number) error {
			return jsonv1.Number(n).MarshalJSONTo(enc) // the encoder knows only its own Number
		})))
})
