package claude_test

import (
	"encoding/json"
	"errors"
	"io"
	"math/rand/v2"
	"net/http"
	"strings"
	"testing"

	"github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/anthropics/anthropic-sdk-go/v2/option"
	"github.com/toolgate/toolgate/claude"
	"github.com/toolgate/toolgate/internal/testkit/wiretest"
	"github.com/toolgate/toolgate/internal/wire"
	"github.com/toolgate/toolgate/llm"
	"github.com/tidwall/gjson"
)

// splitClient answers every request with body, a few bytes to a read.
type splitClient struct {
	body     string
	streamed bool
	size     func() int
}

func (c splitClient) Do(r *http.Request) (*http.Response, error) {
	header := http.Header{"Content-Type": {"application/json"}}
	if c.streamed {
		header.Set("Content-Type", "text/event-stream; charset=utf-8")
	}
	return &http.Response{StatusCode: 200, Header: header, Body: io.NopCloser(&c), Request: r}, nil
}

func (c *splitClient) Read(p []byte) (int, error) {
	if c.body == "" {
		return 0, io.EOF
	}
	n := copy(p[:min(len(p), c.size())], c.body)
	c.body = c.body[n:]
	return n, nil
}

// officialMessage is what the SDK makes of a response.
func officialMessage(t *testing.T, body string, streamed bool) *anthropic.BetaMessage {
	var message anthropic.BetaMessage
	if !streamed {
		if err := json.Unmarshal([]byte(body), &message); err != nil {
			t.Fatal(err)
		}
		return &message
	}
	client := anthropic.NewClient(local(wiretest.Serve(t, wiretest.Respond(200, body)))...)
	stream := client.Beta.Messages.NewStreaming(t.Context(), anthropic.BetaMessageNewParams{Model: "m", MaxTokens: 1})
	defer stream.Close()
	for stream.Next() {
		if err := message.Accumulate(stream.Current()); err != nil {
			t.Fatal(err)
		}
	}
	if stream.Err() != nil {
		t.Fatal(stream.Err())
	}
	return &message
}

func TestRecordedRepliesMatchTheSDKHoweverSplit(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	sizes := []func() int{func() int { return 1 }, func() int { return 1 + random.IntN(300) }, func() int { return 1 << 20 }}
	for name, exchanges := range wiretest.Recorded(t) {
		t.Run(name, func(t *testing.T) {
			for _, e := range exchanges {
				body, streamed := e.Body()
				if e.Status != 200 {
					_, _, failure := send(t, wiretest.Respond(e.Status, body))
					if failure.Status != e.Status || failure.Message != gjson.Get(body, "error.message").Str || !failure.Unbilled {
						t.Errorf("got %+v for %s", failure, body)
					}
					continue
				}
				official := officialMessage(t, body, streamed)
				var want llm.Reply
				if err := json.Unmarshal([]byte(official.RawJSON()), &want); err != nil {
					t.Fatal(err)
				}
				for _, raw := range []*json.RawMessage{&want.StopDetails, &want.Container} {
					if string(*raw) == "null" {
						*raw = nil
					}
				}
				if len(want.Content) == 0 {
					want.Content = nil
				}
				glued, err := claude.Reply(official)
				if err != nil {
					t.Fatal(err)
				}
				wiretest.Equal(t, glued, want)
				for _, size := range sizes {
					checkReply(t, splitClient{body, streamed, size}, want)
					if streamed {
						checkReply(t, splitClient{strings.ReplaceAll(body, "\n", "\r\n"), true, size}, want)
					}
				}
			}
		})
	}
}

func checkReply(t *testing.T, client splitClient, want llm.Reply) {
	var text strings.Builder
	var blocks llm.Content
	model := claude.New("m", append(local("http://127.0.0.1"), option.WithHTTPClient(client))...)
	reply, err := model.Send(t.Context(), hello, func(c llm.Chunk) {
		if text.WriteString(c.Text); c.Block != nil {
			blocks = append(blocks, c.Block)
		}
	})
	if err != nil {
		t.Fatal(err)
	}
	wiretest.Equal(t, reply, want)
	wiretest.Equal(t, blocks, want.Content)
	if text.String() != want.Content.Text() {
		t.Errorf("streamed text %q, want %q", text.String(), want.Content.Text())
	}
}

// The recording clients rebuild what they send back and leave members out, so this compares the
// members that they did send, in the blocks that an id or a signature identifies.
func TestRecordedBlocksAreWhatTheNextRequestSentBack(t *testing.T) {
	identity := func(b llm.Block) string {
		return gjson.GetBytes(b, "id").Str + gjson.GetBytes(b, "signature").Str + gjson.GetBytes(b, "data").Str
	}
	compared := 0
	for name, exchanges := range wiretest.Recorded(t) {
		ours := map[string]llm.Block{}
		for _, e := range exchanges {
			req, err := wire.ParseRequest(e.Request)
			if err != nil {
				t.Fatalf("%s: %v", name, err)
			}
			for _, m := range req.Messages {
				for _, theirs := range m.Content {
					if block := ours[identity(theirs)]; block != nil && block.Type() == theirs.Type() {
						compared++
						got := wiretest.Value(t, block).(map[string]any)
						for member, want := range wiretest.Value(t, theirs).(map[string]any) {
							if member != "cache_control" {
								wiretest.Equal(t, []any{name, member, got[member]}, []any{name, member, want})
							}
						}
					}
				}
			}
			body, _ := e.Body()
			if reply, _, failure := send(t, wiretest.Respond(e.Status, body)); failure == nil {
				for _, b := range reply.Content {
					ours[identity(b)] = b
				}
				delete(ours, "")
			}
		}
	}
	if compared < 50 {
		t.Errorf("compared only %d blocks", compared)
	}
}

func local(url string) []option.RequestOption {
	return []option.RequestOption{option.WithoutEnvironmentDefaults(), option.WithBaseURL(url), option.WithAPIKey(dummyKey)}
}

const dummyKey = "dummy-key-0123456789"

var hello = &llm.Request{MaxTokens: 100, Messages: []llm.Message{{Role: llm.User, Content: llm.Content{llm.Text("hello")}}}}

func send(t *testing.T, handler http.HandlerFunc) (*llm.Reply, []llm.Chunk, *llm.Error) {
	t.Helper()
	var chunks []llm.Chunk
	reply, err := claude.New("claude-old", local(wiretest.Serve(t, handler))...).Send(t.Context(), hello, func(c llm.Chunk) { chunks = append(chunks, c) })
	return reply, chunks, failureOf(t, err)
}

func failureOf(t *testing.T, err error) *llm.Error {
	t.Helper()
	failure, ok := errors.AsType[*llm.Error](err)
	if err != nil && !ok {
		t.Fatalf("got a %T, want an *llm.Error: %v", err, err)
	}
	return failure
}
