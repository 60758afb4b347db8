// Package wiretest has what the tests of the wire formats share.
package wiretest

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/toolgate/toolgate/internal/sse"
	"github.com/toolgate/toolgate/internal/testkit/testenv"
	"github.com/toolgate/toolgate/internal/wire"
	"github.com/toolgate/toolgate/llm"
)

// Value decodes JSON, or the JSON of any other value, with numbers kept exact.
func Value(t testing.TB, v any) any {
	t.Helper()
	var data []byte
	switch v := v.(type) {
	case string:
		data = []byte(v)
	case []byte:
		data = v
	default:
		var err error
		if data, err = json.Marshal(v); err != nil {
			t.Fatal(err)
		}
	}
	dec := json.NewDecoder(bytes.NewReader(data))
	dec.UseNumber()
	var value any
	if err := dec.Decode(&value); err != nil {
		t.Fatalf("%v in %s", err, data)
	}
	return value
}

// Equal fails the test unless got and want have the same [Value].
func Equal(t testing.TB, got, want any) {
	t.Helper()
	if diff := cmp.Diff(Value(t, want), Value(t, got)); diff != "" {
		t.Errorf("JSON differs (-want +got):\n%s", diff)
	}
}

// Events returns a stream with one event for each piece of data.
func Events(data ...string) string {
	var stream []byte
	for _, d := range data {
		stream = sse.Append(stream, "", []byte(d))
	}
	return string(stream)
}

// Respond returns a handler that answers with body: as a stream if it looks like one.
// Headers are names and values in turn.
func Respond(status int, body string, headers ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		w.Header().Set("Content-Type", "application/json")
		if strings.HasPrefix(body, "data:") || strings.HasPrefix(body, "event:") {
			w.Header().Set("Content-Type", "text/event-stream")
		}
		for i := 0; i < len(headers); i += 2 {
			w.Header().Set(headers[i], headers[i+1])
		}
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}

// Serve returns the URL of a loopback server that lasts as long as the test.
func Serve(t testing.TB, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

// An Exchange is one recorded request for a message, and its response.
type Exchange struct {
	Path     string
	Request  json.RawMessage
	Status   int
	Response json.RawMessage
}

// Body returns the response's body, and whether it is a stream.
func (e Exchange) Body() (body string, streamed bool) {
	if json.Unmarshal(e.Response, &body) == nil {
		return body, true
	}
	return string(e.Response), false
}

// Recorded returns the exchanges with /v1/messages of each recorded conversation, by file name.
func Recorded(t testing.TB) map[string][]Exchange {
	t.Helper()
	files, _ := filepath.Glob(filepath.Join(testenv.Data(t, "recorded"), "*.json"))
	all := map[string][]Exchange{}
	for _, file := range files {
		var conversation struct{ Exchanges []Exchange }
		data, err := os.ReadFile(file)
		if err == nil {
			err = json.Unmarshal(data, &conversation)
		}
		if err != nil {
			t.Fatal(err)
		}
		for _, e := range conversation.Exchanges {
			if name := filepath.Base(file); e.Path == "/v1/messages" {
				all[name] = append(all[name], e)
			}
		}
	}
	if len(all) == 0 {
		t.Fatal("no recorded conversations")
	}
	return all
}

// EncodeRequest is [wire.NewBody] as one piece.
func EncodeRequest(model string, stream bool, req *llm.Request) ([]byte, error) {
	body, err := wire.NewBody(model, stream, req)
	if err != nil {
		return nil, err
	}
	return body.Bytes(), nil
}
