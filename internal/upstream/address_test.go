package upstream

import (
	"strings"
	"testing"
)

// A stand-in cannot check where a request would go by default, so these are encoded and never sent.
func TestDefaultAddresses(t *testing.T) {
	const sonnet, older = "claude-sonnet-5-6", "claude-sonnet-4-6"
	bedrock := Config{Provider: Bedrock, Region: "ap-northeast-1", Models: map[string]string{"claude-haiku-4-5": "arn:aws:bedrock:r:1:application-inference-profile/p"}}
	for _, test := range []struct {
		config    Config
		model     string
		operation operation
		want      string
	}{
		{Config{Provider: Anthropic}, sonnet, createMessage, "https://api.anthropic.com/v1/messages"},
		{bedrock, sonnet, createMessage, "https://bedrock-runtime.ap-northeast-1.amazonaws.com/model/jp.anthropic.claude-sonnet-5-6/invoke"},
		{bedrock, older, countTokens, "https://bedrock-runtime.ap-northeast-1.amazonaws.com/model/anthropic.claude-sonnet-4-6/count-tokens"},
		{bedrock, sonnet, countTokens, "https://bedrock-mantle.ap-northeast-1.api.aws/anthropic/v1/messages/count_tokens"},
		{bedrock, "claude-haiku-4-5-20251001", createMessage, "/model/arn%3Aaws%3Abedrock%3Ar%3A1%3Aapplication-inference-profile%2Fp/invoke"},
		{bedrock, "../x?y", createMessage, "/model/jp.anthropic...%2Fx%3Fy/invoke"},
		{Config{Provider: Vertex, Region: "global", Project: "p"}, sonnet, createMessage, "https://aiplatform.googleapis.com/v1/projects/p/locations/global/"},
		{Config{Provider: Vertex, Region: "eu", Project: "p"}, sonnet, createMessage, "https://aiplatform.eu.rep.googleapis.com/v1/"},
		{Config{Provider: Vertex, Region: "us-east5", Project: "p"}, sonnet, createMessage, "https://us-east5-aiplatform.googleapis.com/v1/"},
	} {
		test.config.APIKey = "dummy"
		p, err := newProvider(test.config)
		if err != nil {
			t.Fatal(err)
		}
		req, failure := p.encode(t.Context(), test.model, Request{Body: Bytes(`{}`), operation: test.operation})
		if failure != nil {
			t.Fatal(failure)
		}
		if !strings.Contains(req.URL.String(), test.want) {
			t.Errorf("%s goes to %s, want %s", test.model, req.URL, test.want)
		}
	}
}
