package modellist_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/toolgate/toolgate/internal/testkit/testenv"
	"github.com/toolgate/toolgate/internal/testkit/wiretest"
	"github.com/toolgate/toolgate/llm"
	"github.com/toolgate/toolgate/modellist"
	"github.com/toolgate/toolgate/spend"
	"github.com/toolgate/toolgate/toolgatetest"
	"golang.org/x/text/encoding/unicode"
)

func TestMain(m *testing.M) {
	testenv.ClearCredentials()
	os.Exit(m.Run())
}

const sample = `[
	{"model": "a", "api_key": "dummy-secret", "tags": ["fast", "cheap"], "max_tokens": 5},
	{"model": "b", "api_type": "anthropic", "api_key": null, "tags": ["smart"]},
	{"model": "c"}
]
`

func parse(t *testing.T, text string) modellist.List {
	t.Helper()
	list, err := modellist.Parse([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return list
}

func TestLoad(t *testing.T) {
	t.Chdir(t.TempDir())
	check := func(form string) {
		t.Helper()
		if list, err := modellist.Load(""); err != nil || fmt.Sprint(list) != "[a b c]" {
			t.Errorf("%s: got %v, %v", form, list, err)
		}
	}
	if _, err := modellist.Load(""); err == nil || !strings.Contains(err.Error(), "no environment variable named OAI_CONFIG_LIST, and the file does not exist") {
		t.Errorf("got %v", err)
	}
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(sample)
	for form, text := range map[string]string{"plain": sample, "BOM and CRLF": "\ufeff" + strings.ReplaceAll(sample, "\n", "\r\n"), "UTF-16": utf16} {
		if err := os.WriteFile(modellist.DefaultName, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		check(form)
	}
	if err := os.Rename(modellist.DefaultName, "models.json"); err != nil {
		t.Fatal(err)
	}
	t.Setenv(modellist.DefaultName, "models.json")
	check("a path in the variable")
	t.Setenv(modellist.DefaultName, sample)
	check("JSON in the variable")
	t.Setenv(modellist.DefaultName, "'"+sample+"'")
	if _, err := modellist.Load(""); err == nil || strings.Contains(err.Error(), "dummy-secret") {
		t.Errorf("got %v", err)
	}
}

func TestEntriesDoNotShowTheirKey(t *testing.T) {
	list := parse(t, sample)
	encoded, _ := json.Marshal(list)
	if shown := fmt.Sprintf("%v %+v %#v %s", list, list, list, encoded); strings.Contains(shown, "dummy-secret") {
		t.Error(shown)
	}
}

func TestFilter(t *testing.T) {
	for _, c := range []struct {
		filter map[string][]string
		want   string
	}{
		{nil, "[a b c]"},
		{map[string][]string{"model": {"c", "a"}}, "[a c]"},
		{map[string][]string{"tags": {"cheap", "smart"}}, "[a b]"},
		{map[string][]string{"tags": {"cheap", "smart"}, "api_type": {"anthropic"}}, "[b]"},
		{map[string][]string{"max_tokens": {"5"}}, "[a]"},
		{map[string][]string{"model": {}}, "[]"},
	} {
		if got := fmt.Sprint(parse(t, sample).Filter(c.filter)); got != c.want {
			t.Errorf("%v: got %s, want %s", c.filter, got, c.want)
		}
	}
}

func TestFaultsAreNamed(t *testing.T) {
	for text, want := range map[string]string{
		`{"model":"a"}`:                           "must be a JSON array",
		`[{"model":"a"},]`:                        "not valid JSON",
		`[{"model":"a"},{}]`:                      "entry 2",
		`[{"model":"a","api_key":5}]`:             "api_key must be a string",
		`[{"model":"a","price":[1]}]`:             "price must be",
		`[{"model":"a","price":[-1,"x"]}]`:        "price must be",
		`[{"model":"a","model_client_cls":"X"}]`:  "has not registered",
		`[{"model":"a","api_type":"google"}]`:     "give the base_url",
		`[{"model":"claude-x","api_key":"abcd"}]`: "sent to OpenAI",
		`[]`: "no models",
		`[{"model":"a","price":[1,2]},{"model":"a","price":[1,3]}]`: "two different prices",
	} {
		list, err := modellist.Parse([]byte(text))
		if err == nil {
			_, err = list.Models(nil)
		}
		if err == nil {
			_, err = list.Prices()
		}
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}

func TestPrices(t *testing.T) {
	prices, err := parse(t, `[{"model":"mine","price":[0.015,0.075]}, {"model":"free","price":[0,0]},
		{"model":"float","price":[0.00030000000000000003,1e-05]}, {"model":"claude-sonnet-4-6","price":[0.006,0.03]}]`).Prices()
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		model  string
		tokens llm.Tokens
		want   string
	}{
		{"mine", llm.Tokens{Input: 1033, CacheRead: 500, Output: 100}, "0.030495"},
		{"free", llm.Tokens{Input: 10, CacheRead: 10, Output: 10}, "0"},
		{"float", llm.Tokens{Input: 1e6, Output: 1e6}, "0.31"},
		{"claude-sonnet-4-6", llm.Tokens{CacheRead: 100_000}, "0.06"},
	} {
		if got := prices.Cost(c.model, &llm.Usage{Tokens: c.tokens}); got != (spend.Cost{Exact: spend.MustParseUSD(c.want)}) {
			t.Errorf("%s: got %+v, want %s", c.model, got, c.want)
		}
	}
	if got := prices.Cost("mine", &llm.Usage{Tokens: llm.Tokens{CacheWrite: 4012}}); !got.Unknown {
		t.Errorf("a cache write with no stated rate costs %v", got)
	}
}

type ownModel struct{ llm.Model }

func TestEachEntryReachesItsServer(t *testing.T) {
	srv := toolgatetest.New(t, toolgatetest.Text("claude"), toolgatetest.Text("claude"))
	url := wiretest.Serve(t, func(w http.ResponseWriter, r *http.Request) {
		seen := strings.Join([]string{r.URL.String(), r.Header.Get("Authorization"), r.Header.Get("Api-Key"), r.Header.Get("X-Team")}, "|")
		wiretest.Respond(200, fmt.Sprintf(`{"choices":[{"message":{"content":%q},"finish_reason":"stop"}]}`, seen))(w, r)
	})
	models, err := parse(t, fmt.Sprintf(`[
		{"model":"claude-sonnet-5-6","api_type":"anthropic","base_url":%[1]q,"api_key":%[2]q},
		{"model":"claude-sonnet-5-6","api_type":"anthropic","base_url":%[1]q,"api_key":%[2]q,"model_client_cls":"AnthropicClient"},
		{"model":"llama","base_url":"%[3]s/v1","api_key":"one","default_headers":{"x-team":"red"}},
		{"model":"gpt-3.5","api_type":"azure","base_url":%[3]q,"api_key":"two","api_version":"2024-02-01"},
		{"model":"own","model_client_cls":"Mine"}]`, srv.URL, srv.Key, url)).
		Models(map[string]modellist.Client{"Mine": func(modellist.Entry) (llm.Model, error) { return ownModel{}, nil }})
	if err != nil {
		t.Fatal(err)
	}
	req := &llm.Request{MaxTokens: 100, Messages: []llm.Message{{Role: llm.User, Content: llm.Content{llm.Text("hi")}}}}
	for i, want := range []string{
		"claude", "claude", "/v1/chat/completions|Bearer one||red", "/openai/deployments/gpt-35/chat/completions?api-version=2024-02-01||two|",
	} {
		if reply, err := models[i].Send(t.Context(), req, func(llm.Chunk) {}); err != nil || reply.Content.Text() != want {
			t.Errorf("model %d: got %v, %v, want %q", i, reply, err, want)
		}
	}
	if models[4] != (ownModel{}) {
		t.Errorf("got a %T for the program's own client", models[4])
	}
}

func TestAnEntrysOwnServerGetsOnlyItsOwnKey(t *testing.T) {
	t.Setenv("ANTHROPIC_API_KEY", "dummy-environment")
	t.Setenv("ANTHROPIC_AUTH_TOKEN", "dummy-environment")
	t.Setenv("ANTHROPIC_CUSTOM_HEADERS", "X-Proxy-Key: dummy-environment")
	headers := make(chan http.Header, 1)
	url := wiretest.Serve(t, func(w http.ResponseWriter, r *http.Request) {
		headers <- r.Header
		w.WriteHeader(http.StatusBadRequest)
	})
	for _, c := range []struct {
		key, environmentURL string
		wantEnvironments    bool
	}{
		{"dummy-own", url + "/other", false},
		{"dummy-own", url, false},
		{"", url + "/other", false},
		{"", "", false},
		{"", url + "/", true},
	} {
		t.Setenv("ANTHROPIC_BASE_URL", c.environmentURL)
		models, err := parse(t, fmt.Sprintf(`[{"model":"m","api_type":"anthropic","base_url":%q,"api_key":%q}]`, url, c.key)).Models(nil)
		if err != nil {
			t.Fatal(err)
		}
		_, err = models[0].Send(t.Context(), &llm.Request{MaxTokens: 1, Messages: []llm.Message{{Role: llm.User, Content: llm.Content{llm.Text("hi")}}}}, nil)
		if len(headers) == 0 {
			t.Fatalf("%+v: nothing was sent: %v", c, err)
		}
		if got := fmt.Sprint(<-headers); strings.Contains(got, "dummy-environment") != c.wantEnvironments || !strings.Contains(got, c.key) {
			t.Errorf("%+v: the server got %s", c, got)
		}
	}
}
