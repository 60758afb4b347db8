package mediatype_test

import (
	"bytes"
	"context"
	"encoding/base64"
	"image"
	"image/png"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/llm"
	tt "github.com/toolgate/toolgate/toolgatetest"
)

func TestMediaGoesByTheBytes(t *testing.T) {
	for _, c := range []struct{ stated, data, want string }{
		{"image/jpeg", "\x89PNG\r\n\x1a\n", `["image","image/png"]`},
		{"text/plain", "\xff\xd8\xff\xe0", `["image","image/jpeg"]`},
		{"application/octet-stream", "RIFF\x00\x00\x00\x00WEBPVP8 ", `["image","image/webp"]`},
		{"", "GIF89a", `["image","image/gif"]`},
		{"image/png", "%PDF-1.4", `["document","application/pdf"]`},
		{"image/png", "<html>Please sign in</html>", ""},
		{"audio/wav", "RIFF\x00\x00\x00\x00WAVE", ""},
		{"text/plain", "GIF89a is a format", ""},
	} {
		if got := gjson.GetBytes(llm.Media(c.stated, []byte(c.data)), "[type,source.media_type]").Raw; got != c.want {
			t.Errorf("%q stated as %s: got %s, want %s", c.data, c.stated, got, c.want)
		}
	}
}

func TestTheAPITakesAMislabelledImageFromAToolOrTheUser(t *testing.T) {
	var picture bytes.Buffer
	if err := png.Encode(&picture, image.NewGray(image.Rect(0, 0, 1, 1))); err != nil {
		t.Fatal(err)
	}
	blocks := llm.Content{
		llm.Image("image/jpeg", picture.Bytes()),
		llm.Block(`{"type":"image","source":{"type":"base64","media_type":"image/webp","data":"` + base64.StdEncoding.EncodeToString(picture.Bytes()) + `"}}`),
	}
	draw := toolgate.Func("draw", "", func(context.Context, struct{}) (llm.Content, error) { return blocks, nil })
	srv := tt.New(t, tt.Call("draw", "{}"), tt.Text("A dot."))
	agent, err := toolgate.NewAgent(toolgate.Config{Model: srv.Model(), Tools: []toolgate.Tool{draw}})
	if err == nil {
		_, err = agent.Run(t.Context(), "Copy these.", toolgate.Attach(blocks...))
	}
	if err != nil {
		t.Fatal(err)
	}
	if got := bytes.Count(srv.Requests()[1].Body, []byte("image/png")); got != 4 {
		t.Errorf("%d images were sent, not 4", got)
	}
}
