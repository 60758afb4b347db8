package claude_test

import (
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/anthropics/anthropic-sdk-go/v2/option"
	"github.com/toolgate/toolgate/claude"
	"github.com/toolgate/toolgate/internal/sse"
	"github.com/toolgate/toolgate/internal/testkit/wiretest"
)

func burst(block string, deltas ...string) string {
	var stream []byte
	add := func(kind, members string) {
		stream = sse.Append(stream, kind, []byte(`{"type":"`+kind+`"`+members+`}`))
	}
	add("message_start", `,"message":{"id":"m","model":"m","content":[],"usage":{"input_tokens":1,"cache_read_input_tokens":0,"output_tokens":1}}`)
	add("content_block_start", `,"index":0,"content_block":`+block)
	for _, delta := range deltas {
		add("content_block_delta", `,"index":0,"delta":`+delta)
	}
	add("content_block_stop", `,"index":0`)
	add("message_delta", `,"delta":{"stop_reason":"end_turn"},"usage":{"output_tokens":1}`)
	add("message_stop", "")
	return string(stream)
}

// BenchmarkSend times a reply beside the SDK's transport reading the same bytes and discarding
// them. Both include the server, which is in the same process.
func BenchmarkSend(b *testing.B) {
	text := func(n int) string {
		return burst(`{"type":"text","text":""}`, slices.Repeat([]string{`{"type":"text_delta","text":"a few more words\n"}`}, n)...)
	}
	input := func(escaped string) []string {
		return []string{`{"type":"input_json_delta","partial_json":"` + escaped + `"}`}
	}
	for _, c := range []struct{ name, body string }{
		{"small", text(5)},
		{"5000 deltas", text(5000)},
		{"100 KB input", burst(`{"type":"tool_use","id":"t","name":"f","input":{}}`,
			slices.Concat(input(`{\"a\":\"`), slices.Repeat(input(strings.Repeat("x", 20)), 5000), input(`\"}`))...)},
	} {
		opts := local(wiretest.Serve(b, wiretest.Respond(200, c.body)))
		b.Run(c.name+"/model", func(b *testing.B) {
			b.ReportAllocs()
			model := claude.New(current, opts...)
			for b.Loop() {
				if _, err := model.Send(b.Context(), hello, ignore); err != nil {
					b.Fatal(err)
				}
			}
		})
		b.Run(c.name+"/transport", func(b *testing.B) {
			b.ReportAllocs()
			client := anthropic.NewClient(append(opts, option.WithHTTPClient(&http.Client{Transport: &http.Transport{}}))...)
			for b.Loop() {
				var res *http.Response
				if err := client.Post(b.Context(), "v1/messages", []byte("{}"), &res); err != nil {
					b.Fatal(err)
				}
				_, _ = io.Copy(io.Discard, res.Body)
				res.Body.Close()
			}
		})
	}
}
