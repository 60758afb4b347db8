package toolgatetest_test

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/anthropics/anthropic-sdk-go/v2/option"

	tt "github.com/toolgate/toolgate/toolgatetest"
)

const (
	messages = "/v1/messages"
	sonnet   = "claude-sonnet-5-6"
	hello    = `{"model":"claude-sonnet-5-6","max_tokens":2000,"messages":[{"role":"user","content":"hi"}]}`
)

type answer struct {
	status int
	header http.Header
	body   string
	err    error
}

// post sends a body as an older client would. Headers are pairs of name and value.
func post(t *testing.T, srv *tt.Server, path, body string, headers ...string) answer {
	req, _ := http.NewRequestWithContext(t.Context(), "POST", srv.URL+path, strings.NewReader(body))
	req.Header.Set("x-api-key", srv.Key)
	req.Header.Set("anthropic-version", "2023-06-01")
	for i := 0; i < len(headers); i += 2 {
		req.Header.Set(headers[i], headers[i+1])
	}
	res, err := http.DefaultClient.Do(req)
	if err != nil {
		return answer{err: err}
	}
	defer res.Body.Close()
	data, err := io.ReadAll(res.Body)
	return answer{res.StatusCode, res.Header, string(data), err}
}

func newClient(srv *tt.Server) anthropic.Client {
	return anthropic.NewClient(append(srv.Options(), option.WithMaxRetries(0))...)
}

func helloParams() anthropic.MessageNewParams {
	return anthropic.MessageNewParams{
		Model: sonnet, MaxTokens: 2000,
		Messages: []anthropic.MessageParam{anthropic.NewUserMessage(anthropic.NewTextBlock("hi"))},
	}
}

func accumulate(t *testing.T, srv *tt.Server, params anthropic.MessageNewParams) (anthropic.Message, error) {
	client := newClient(srv)
	stream := client.Messages.NewStreaming(t.Context(), params)
	defer stream.Close()
	var message anthropic.Message
	for stream.Next() {
		if err := message.Accumulate(stream.Current()); err != nil {
			return message, err
		}
	}
	return message, stream.Err()
}

func TestTheSDKHoldsAConversation(t *testing.T) {
	for _, form := range []string{"streamed", "plain"} {
		t.Run(form, func(t *testing.T) {
			const text = "Je vérifie la météo à 東京 🌧."
			srv := tt.New(t,
				tt.Thinking("Two cities.").RedactedThinking().Text(text).Call("weather", `{"city":"東京"}`).Call("now", "").DeltaSize(1),
				tt.Text("Rain."))
			send := func(params anthropic.MessageNewParams) anthropic.Message {
				var message anthropic.Message
				var err error
				if client := newClient(srv); form == "plain" {
					err = client.Post(t.Context(), "v1/messages", params, &message)
				} else {
					message, err = accumulate(t, srv, params)
				}
				if err != nil {
					t.Fatal(err)
				}
				return message
			}
			params := helloParams()
			first := send(params)
			c := first.Content
			if len(c) != 5 || c[0].Thinking != "Two cities." || c[2].Text != text || string(c[3].Input) != `{"city":"東京"}` ||
				string(c[4].Input) != "{}" || first.StopReason != "tool_use" || first.Usage.InputTokens == 0 || first.Usage.OutputTokens < 2 {
				t.Fatalf("got %s", first.RawJSON())
			}
			params.Messages = append(params.Messages, first.ToParam(), anthropic.NewUserMessage(
				anthropic.NewToolResultBlock(c[3].ID, "rain", false), anthropic.NewToolResultBlock(c[4].ID, "noon", false)))
			if last := send(params); last.Content[0].Text != "Rain." || last.StopReason != "end_turn" {
				t.Errorf("got %s", last.RawJSON())
			}
			req := srv.Requests()[1]
			if results := req.Results(); req.Turn() != 1 || req.Prompt() != "hi" || len(results) != 2 || results[1].Text != "noon" {
				t.Errorf("turn %d, prompt %q, results %v", req.Turn(), req.Prompt(), results)
			}
		})
	}
}
