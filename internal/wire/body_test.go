package wire_test

import (
	"encoding/json"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/toolgate/toolgate/internal/wire"
	"github.com/toolgate/toolgate/llm"
)

func TestABodyReadsTheSameInPiecesOfAnySize(t *testing.T) {
	long := strings.Repeat("x", 500)
	body, err := wire.NewBody("m", true, &llm.Request{MaxTokens: 1, System: llm.Content{llm.Text("s")}, Tools: []llm.Tool{llm.Tool(`{"name":"t"}`)},
		Fields:   map[string]json.RawMessage{"b": []byte("2"), "a": []byte("1")},
		Messages: []llm.Message{{Role: llm.User, Content: llm.Content{llm.Text(long), llm.Text("u")}}, {Role: llm.System}}})
	if err != nil {
		t.Fatal(err)
	}
	want := `{"model":"m","max_tokens":1,"stream":true,"a":1,"b":2,"system":[{"type":"text","text":"s"}],"tools":[{"name":"t"}],"messages":[` +
		`{"role":"user","content":[{"type":"text","text":"` + long + `"},{"type":"text","text":"u"}]},{"role":"system","content":[]}]}`
	if err := iotest.TestReader(body.Reader(), []byte(want)); err != nil || string(body.Bytes()) != want {
		t.Errorf("%v: got %s", err, body.Bytes())
	}
}
