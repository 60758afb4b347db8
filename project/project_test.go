package project_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/toolgate/toolgate/internal/testkit/testenv"
	"github.com/toolgate/toolgate/llm"
	"github.com/toolgate/toolgate/modellist"
	"github.com/toolgate/toolgate/project"
	"github.com/toolgate/toolgate/toolgatetest"
)

func TestMain(m *testing.M) {
	testenv.ClearCredentials()
	m.Run()
}

func write(t *testing.T, dir, name, text string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

type echo struct{ name string }

func (e echo) Name() string { return e.name }

func (e echo) Send(_ context.Context, req *llm.Request, _ func(llm.Chunk)) (*llm.Reply, error) {
	return &llm.Reply{Content: req.Messages[0].Content, StopReason: llm.StopEndTurn, Usage: &llm.Usage{Tokens: llm.Tokens{Input: 1000, Output: 1000}}}, nil
}

func TestAConfigNamesAModelThatTheProgramRegisters(t *testing.T) {
	path := write(t, t.TempDir(), "toolgate.yaml", `
models: {model: mine, model_client_cls: Echo, price: [0.001, 0.002]}
budget: {run: 1}
agents: [{name: user, type: user_proxy, human_input: never}, {name: helper}]
chat: {from: user, to: helper}
`)
	if _, err := project.Open(t.Context(), path, project.Options{}); err == nil || !strings.Contains(err.Error(), `toolgate.yaml:2:1: the model mine names the model_client_cls "Echo"`) {
		t.Errorf("unregistered: %v", err)
	}
	p, err := project.Open(t.Context(), path, project.Options{Models: map[string]modellist.Client{
		"Echo": func(e modellist.Entry) (llm.Model, error) { return echo{e.Model}, nil }}})
	if err != nil {
		t.Fatal(err)
	}
	defer p.Close()
	if result, err := p.Agent.Run(t.Context(), "one"); err != nil || result.Text != "one" || result.Cost.String() != "$0.003000" {
		t.Errorf("the agent gave %+v, %v", result, err)
	}
	if result, err := p.Chat.Run(t.Context(), "two"); err != nil || len(result.History) != 2 || result.Cost.String() != "$0.003000" {
		t.Errorf("the chat gave %+v, %v", result, err)
	}
}

func TestAConfigListIsFilteredAndTriedInOrder(t *testing.T) {
	var asked []string
	compatible := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		asked = append(asked, r.URL.Path+" "+r.Header.Get("Authorization"))
		http.Error(w, `{"error":{"message":"no"}}`, http.StatusBadRequest)
	}))
	defer compatible.Close()
	srv, dir := toolgatetest.New(t, toolgatetest.Text("from Claude")), t.TempDir()
	write(t, dir, "OAI_CONFIG_LIST", fmt.Sprintf(`[
		{"model": "skipped", "base_url": %[1]q, "api_key": "k0"},
		{"model": "local", "base_url": %[1]q, "api_key": "k1", "tags": ["use"]},
		{"model": "local", "base_url": %[1]q, "api_key": "k2", "tags": ["use"]},
		{"model": "claude-sonnet-5-6", "api_type": "anthropic", "base_url": %q, "api_key": %q, "tags": ["use"]}]`, compatible.URL+"/v1", srv.URL, srv.Key))

	p, err := project.Open(t.Context(), write(t, dir, "toolgate.yaml", "config_list: {filter: {tags: use}}"), project.Options{})
	if err != nil {
		t.Fatal(err)
	}
	defer p.Close()
	result, err := p.Agent.Run(t.Context(), "hi")
	if want := []string{"/v1/chat/completions Bearer k1", "/v1/chat/completions Bearer k2"}; err != nil || result.Text != "from Claude" || !slices.Equal(asked, want) {
		t.Errorf("got %q, %v, after %q", result.Text, err, asked)
	}
	if _, err := project.Open(t.Context(), write(t, dir, "none.yaml", "config_list: {filter: {model: x}}"), project.Options{}); err == nil || !strings.Contains(err.Error(), "matches its filter") {
		t.Errorf("an empty list: %v", err)
	}
}

func TestASecretInARequestIsMaskedWithNoToolToDeclareIt(t *testing.T) {
	refusal := toolgatetest.HTTPError(http.StatusForbidden, "unknown user dummy-token")
	t.Setenv("USER_TOKEN", "dummy-token")
	path := write(t, t.TempDir(), "toolgate.yaml", `
models: {model: claude-sonnet-5-6, model_client_cls: Scripted}
request: {metadata: {user_id: "${USER_TOKEN}"}}
agents: [{name: user, type: user_proxy, human_input: never}, {name: helper}]
chat: {from: user, to: helper}
`)
	srv := toolgatetest.New(t, refusal, refusal)
	p, err := project.Open(t.Context(), path, project.Options{Models: map[string]modellist.Client{
		"Scripted": func(modellist.Entry) (llm.Model, error) { return srv.Model(), nil }}})
	if err != nil {
		t.Fatal(err)
	}
	defer p.Close()
	run, runErr := p.Agent.Run(t.Context(), "one")
	talk, talkErr := p.Chat.Run(t.Context(), "two")
	for _, said := range []string{run.Detail, fmt.Sprint(runErr), talk.Detail, fmt.Sprint(talkErr)} {
		if !strings.Contains(said, "unknown user [redacted]") {
			t.Errorf("it stopped with: %s", said)
		}
	}
}
