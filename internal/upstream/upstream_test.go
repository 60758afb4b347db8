package upstream_test

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/cache"
	"github.com/toolgate/toolgate/internal/testkit/cloudtest"
	"github.com/toolgate/toolgate/internal/upstream"
	"github.com/toolgate/toolgate/llm"
	"github.com/toolgate/toolgate/spend"
	tt "github.com/toolgate/toolgate/toolgatetest"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func poolOf(configs ...upstream.Config) *upstream.Pool { return must(upstream.New(configs)) }

func direct(api *tt.Server) upstream.Config {
	return upstream.Config{BaseURL: api.URL, APIKey: api.Key}
}

func agentOn(model llm.Model) *toolgate.Agent {
	look := toolgate.Func("look", "Looks.", func(context.Context, struct{}) (string, error) { return "seen", nil })
	return must(toolgate.NewAgent(toolgate.Config{Model: model, System: "Be brief.", Tools: []toolgate.Tool{look},
		Betas: []string{"some-beta"}, Budgets: []spend.Budget{{Run: 100 * spend.Dollar}}, Retry: toolgate.Retry{Attempts: 1}}))
}

var question = &llm.Request{MaxTokens: 100, Messages: []llm.Message{{Role: llm.User, Content: llm.Content{llm.Text("Hi")}}}}

func ask(t *testing.T, config upstream.Config) error {
	_, err := llm.Routes(poolOf(config).Model(tt.ModelName, nil), question, "")[0].Model.Send(t.Context(), question, func(llm.Chunk) {})
	return err
}

func TestAToolLoopOnEachCloud(t *testing.T) {
	cloudtest.Isolate(t)
	const vertexModels = "/publishers/anthropic/models/"
	for _, test := range []struct {
		config            upstream.Config
		model, path, cost string // of a million tokens of input
	}{
		{upstream.Config{Provider: "bedrock", Region: "us-east-1"}, "claude-sonnet-5-6", "/model/us.anthropic.claude-sonnet-5-6/invoke-with-response-stream", "$2.200000"},
		{upstream.Config{Provider: "bedrock", Region: "eu-west-1", InferenceProfile: "global"}, "claude-opus-4-6", "/global.anthropic.claude-opus-4-6-v1/", "$5.000000"},
		{upstream.Config{Provider: "bedrock", Region: "eu-west-1"}, "claude-haiku-4-5", "/eu.anthropic.claude-haiku-4-5-20251001-v1%3A0/", "$1.100000"},
		{upstream.Config{Provider: "bedrock", Region: "eu-west-1", APIKey: cloudtest.BedrockKey}, "global.anthropic.claude-sonnet-4-6", "/eu.anthropic.claude-sonnet-4-6/", "$3.300000"},
		{upstream.Config{Provider: "vertex", Region: "global"}, "claude-sonnet-5-6", vertexModels + "claude-sonnet-5-6:streamRawPredict", "$2.000000"},
		{upstream.Config{Provider: "vertex", Region: "europe-west1"}, "claude-haiku-4-5-20251001", vertexModels + "claude-haiku-4-5@20251001:", "$1.100000"},
	} {
		t.Run(string(test.config.Provider)+" "+test.model, func(t *testing.T) {
			cloud := cloudtest.Bedrock(t, test.config.Region)
			if test.config.Provider == upstream.Vertex {
				cloud = cloudtest.Vertex(t, test.config.Region)
				test.config.Project, test.config.CredentialsFile = cloudtest.Project, cloud.ServiceAccount()
			}
			test.config.BaseURL = cloud.URL
			cloud.API.Add(tt.Call("look", `{}`).Tokens(500_000, 0), tt.Text("Done.").Tokens(500_000, 0))
			model := poolOf(test.config).Model(test.model, nil)
			result, err := agentOn(model).Run(t.Context(), "Look.")
			if err != nil || result.Text != "Done." || result.Cost.String() != test.cost {
				t.Fatalf("got %q for %v (%v), want it for %s", result.Text, result.Cost, err, test.cost)
			}
			if paths := cloud.Paths(); !strings.Contains(paths[len(paths)-1], test.path) || len(paths) > 3 {
				t.Errorf("the paths were %q, want %s and at most one token", paths, test.path)
			}
			last := cloud.API.Requests()[1]
			if strings.Count(string(last.Body), "cache_control") != 2 || !slices.Equal(last.Betas(), []string{"some-beta"}) {
				t.Errorf("a marker or the beta is lost: %s, %q", last.Body, last.Betas())
			}
			tokens, err := llm.Routes(model, question, "")[0].Model.(llm.TokenCounter).CountTokens(t.Context(), question)
			if err != nil || tokens != cloud.API.CountRequests()[0].InputTokens {
				t.Errorf("counted %d tokens: %v", tokens, err)
			}
		})
	}
}

func TestCloudCredentials(t *testing.T) {
	cloudtest.Isolate(t)
	aws, google := cloudtest.Bedrock(t, "us-east-1"), cloudtest.Vertex(t, "global")
	aws.API.Add(tt.Text("Hi."))
	google.API.Add(tt.Text("Hi."))
	bedrock := upstream.Config{Provider: "bedrock", Region: "us-east-1", BaseURL: aws.URL}
	vertex := upstream.Config{Provider: "vertex", Region: "global", Project: cloudtest.Project, BaseURL: google.URL}
	refused := func(config upstream.Config, want string) {
		t.Helper()
		e, _ := ask(t, config).(*llm.Error)
		if e == nil || !e.Unbilled || !e.FailOver || !strings.Contains(e.Error(), want) || strings.Contains(e.Error(), cloudtest.SessionToken) {
			t.Errorf("got %#v, want a free failure with %q", e, want)
		}
	}
	t.Setenv("AWS_SECRET_ACCESS_KEY", "wrong")
	refused(bedrock, "check the credentials of the upstream bedrock/us-east-1")
	t.Setenv("AWS_ACCESS_KEY_ID", "")
	refused(bedrock, "no credentials for Bedrock")
	refused(vertex, "no credentials for Vertex")

	file := filepath.Join(t.TempDir(), "credentials")
	profile := "[second]\naws_access_key_id=" + cloudtest.AccessKey + "\naws_secret_access_key=" + cloudtest.SecretKey + "\naws_session_token=" + cloudtest.SessionToken
	must(0, os.WriteFile(file, []byte(profile), 0o600))
	t.Setenv("AWS_SHARED_CREDENTIALS_FILE", file)
	t.Setenv("GOOGLE_APPLICATION_CREDENTIALS", google.ServiceAccount())
	bedrock.AWSProfile = "second"
	for _, config := range []upstream.Config{bedrock, vertex} {
		if err := ask(t, config); err != nil {
			t.Error(err)
		}
	}
}

func TestBrokenFrames(t *testing.T) {
	chunk := func(payload string) string {
		return string(cloudtest.Frame([]byte(payload), ":message-type", "event", ":event-type", "chunk"))
	}
	ping := chunk(`{"bytes":"eyJ0eXBlIjoicGluZyJ9"}`)
	for stream, want := range map[string]string{
		ping:                               "ended before the reply was complete",
		ping[:len(ping)-9]:                 "before the reply was complete",
		strings.Replace(ping, "J", "K", 1): "checksum",
		chunk(`{"bytes":"!"}`):             "a frame holds no event",
		"\xff\xff\xff\xff" + ping:          "over the limit",
		string(cloudtest.Frame([]byte(`{"message":"Slow down."}`), ":message-type", "exception", ":exception-type", "throttlingException")): "rate_limit_error: Slow down.",
	} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "application/vnd.amazon.eventstream")
			io.WriteString(w, stream)
		}))
		err := ask(t, upstream.Config{Provider: "bedrock", Region: "us-east-1", BaseURL: server.URL, APIKey: cloudtest.BedrockKey})
		if server.Close(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestARunFailsOverAndStays(t *testing.T) {
	first := tt.New(t, tt.HTTPError(429, "Slow down.").Header("retry-after-ms", "1"), tt.Text("First again."))
	second := tt.New(t, tt.Call("look", `{}`).Tokens(1000, 0).Pace(time.Millisecond), tt.Text("Second.").Tokens(1000, 0))
	agent := agentOn(cache.New(poolOf(direct(first), direct(second)).Model(tt.ModelName, nil), t.TempDir(), "1"))
	if result, err := agent.Run(t.Context(), "Look."); err != nil || result.Text != "Second." || result.Cost.String() != "$0.004000" {
		t.Errorf("got %q for %v: %v", result.Text, result.Cost, err)
	}
	if result, err := agent.Run(t.Context(), "Another."); err != nil || result.Text != "First again." {
		t.Errorf("a new run got %q: %v", result.Text, err)
	}
	if result, err := agent.Run(t.Context(), "Look."); err != nil || result.Text != "Second." || result.Cost.Exact != 0 {
		t.Errorf("the response cache gave %q for %v: %v", result.Text, result.Cost, err)
	}
}

func TestWhatFailsOver(t *testing.T) {
	for status, asksSecond := range map[int]bool{400: false, 401: true, 403: true, 404: true, 429: true, 500: true, 529: true} {
		first, second := tt.New(t, tt.HTTPError(status, "No.")), tt.New(t, tt.HTTPError(404, "No such model."))
		_, err := agentOn(poolOf(direct(first), direct(second)).Model(tt.ModelName, nil)).Run(t.Context(), "Hi.")
		if err == nil || !strings.Contains(err.Error(), "No.") || (second.Remaining() == 0) != asksSecond {
			t.Errorf("%d gave %v, with %d requests to the second upstream", status, err, len(second.Requests()))
		}
	}
}

func TestEveryUpstreamsFailureIsTold(t *testing.T) {
	first, second := tt.New(t, tt.HTTPError(529, "Overloaded.")), tt.New(t, tt.HTTPError(401, "A wrong key."))
	var told string
	for event, err := range agentOn(poolOf(direct(first), direct(second)).Model(tt.ModelName, nil)).Stream(t.Context(), "Hi.") {
		if err == nil && event.Note != nil {
			told += event.Note.Text
		}
	}
	if !strings.Contains(told, "Overloaded.") || !strings.Contains(told, "A wrong key.") {
		t.Errorf("the notes say %q", told)
	}
}

func order(routes []upstream.Route) (names string) {
	for _, route := range routes {
		names += route.Upstream() + " "
	}
	return strings.TrimSpace(names)
}

func TestRests(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := poolOf(upstream.Config{APIKey: "a"}, upstream.Config{APIKey: "b"})
		const usual, resting = "anthropic anthropic#2", "anthropic#2 anthropic"
		routes := func(model, want string) []upstream.Route {
			t.Helper()
			all := pool.Routes(model, question, "")
			if order(all) != want {
				t.Fatalf("the order is %s, want %s", order(all), want)
			}
			return all
		}
		early, failing := routes(tt.ModelName, usual)[0], routes(tt.ModelName, usual)[0]
		time.Sleep(time.Second)
		failing.Report(t.Context(), &llm.Error{Status: 429, Retryable: true, RetryAfter: time.Minute})
		early.Report(t.Context(), nil)
		time.Sleep(59 * time.Second)
		routes(tt.ModelName, resting)
		routes("claude-haiku-4-5", usual)

		time.Sleep(time.Second)
		trial := routes(tt.ModelName, usual)[0]
		routes(tt.ModelName, resting)
		trial.Report(t.Context(), &llm.Error{Status: 529, Retryable: true})
		time.Sleep(9 * time.Second)
		routes(tt.ModelName, resting)

		time.Sleep(time.Minute)
		routes(tt.ModelName, usual)[0].Report(t.Context(), nil)
		routes(tt.ModelName, usual)
	})
}

func TestARequestSkipsACloudThatLacksWhatItNeeds(t *testing.T) {
	bedrock := upstream.Config{Provider: "bedrock", Region: "us-east-1", APIKey: "b", BaseURL: "http://127.0.0.1:9"}
	pool := poolOf(bedrock, upstream.Config{Provider: "vertex", Region: "eu", Project: "p"}, upstream.Config{APIKey: "a"})
	linked := llm.Block(`{"type":"tool_result","content":[{"type":"image","source":{"type":"url"}}]}`)
	for req, want := range map[*llm.Request]string{
		question: "bedrock/us-east-1 vertex/eu anthropic",
		{Tools: []llm.Tool{llm.Tool(`{"type":"web_search_20250305"}`)}}:     "vertex/eu anthropic",
		{Tools: []llm.Tool{llm.Tool(`{"type":"code_execution_20250825"}`)}}: "anthropic",
		{Messages: []llm.Message{{Content: llm.Content{linked}}}}:           "anthropic",
	} {
		if got := order(pool.Routes(tt.ModelName, req, "")); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
	placed := poolOf(bedrock).Model(tt.ModelName, map[string]json.RawMessage{"inference_geo": []byte(`"us"`)})
	if _, err := agentOn(placed).Run(t.Context(), "Hi."); err == nil || !strings.Contains(err.Error(), "inference_geo") {
		t.Errorf("a demand for a place gave %v", err)
	}
}

func TestCloudPrices(t *testing.T) {
	own := spend.Price{Input: spend.Dollar, Output: spend.Dollar}
	usage := &llm.Usage{Tokens: llm.Tokens{Input: 1_000_000}, InferenceGeo: "us"}
	for name, want := range map[string]string{
		"us.anthropic.claude-sonnet-5-6":             "$2.200000",
		"eu.anthropic.claude-sonnet-5-6":             "$1.000000",
		"eu.anthropic.claude-haiku-5-5":              "$0.550000",
		"us.anthropic.claude-opus-4-1-20250805-v1:0": "$15.000000",
		"vertex/us/claude-mythos-5-2":                "$1.000000",
		"us-gov.anthropic.claude-sonnet-5-6":         "unknown",
		"us.anthropic.claude-sonnet-5-6-v9":          "unknown",
		"anthropic.claude-sonnet-5-6":                "unknown",
	} {
		if got := (spend.Prices{"eu.anthropic.claude-sonnet-5-6": own, "claude-mythos-5-2": own}).Cost(name, usage); got.String() != want {
			t.Errorf("%s costs %v, want %s", name, got, want)
		}
	}
}
