package cache_test

import (
	"context"
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/cache"
	"github.com/toolgate/toolgate/llm"
	"github.com/toolgate/toolgate/spend"
	"github.com/toolgate/toolgate/toolgatetest"
)

func run(t *testing.T, model llm.Model, prompt string, options ...toolgate.RunOption) (toolgate.Result, toolgate.Store) {
	t.Helper()
	look := toolgate.Func("look", "Look.", func(context.Context, struct{}) (string, error) { return "<wet>", nil })
	agent, err := toolgate.NewAgent(toolgate.Config{Model: model, Tools: []toolgate.Tool{look}, Thinking: &toolgate.Thinking{}})
	if err != nil {
		t.Fatal(err)
	}
	result, _ := agent.Run(t.Context(), prompt, options...)
	return result, agent.Store()
}

func TestARerunMakesNoRequestAndCostsNothing(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "cache")
	srv := toolgatetest.New(t, toolgatetest.Thinking("a<b").Call("look", `{}`), toolgatetest.Text("Rain & more."))
	first, _ := run(t, cache.New(srv.Model(), dir, "41"), "Rain?")

	other := toolgatetest.New(t) // another URL and key, and nothing to say
	again, store := run(t, cache.New(other.Model(), dir, "41"), "Rain?", toolgate.WithBudgets(spend.Budget{Run: 1}))
	if again.Stop != toolgate.StopDone || again.Text != "Rain & more." {
		t.Fatalf("the rerun gave %+v", again)
	}
	if first.Cost.Exact == 0 || first.CostWithoutCache() != first.Cost || again.Cost != (spend.Cost{}) || again.CostWithoutCache() != first.Cost {
		t.Errorf("cost %v (%v without the cache), then %v (%v)", first.Cost, first.CostWithoutCache(), again.Cost, again.CostWithoutCache())
	}
	if totals, err := store.Ledger().Totals(t.Context(), spend.Filter{}); err != nil || len(totals) > 0 {
		t.Errorf("the ledger has %v, %v", totals, err)
	}
	files, _ := filepath.Glob(filepath.Join(dir, "*"))
	if len(files) != 2 {
		t.Fatalf("the cache holds %v", files)
	}
	if info, _ := os.Stat(files[0]); runtime.GOOS != "windows" && info.Mode().Perm() != 0o600 {
		t.Errorf("an entry has mode %v", info.Mode())
	}
}

func TestMisses(t *testing.T) {
	dir := t.TempDir()
	srv := toolgatetest.New(t, toolgatetest.Text("cut").Stop(llm.StopMaxTokens), toolgatetest.Text("no").Stop(llm.StopRefusal),
		toolgatetest.Text("half").Error(toolgatetest.After("content_block_delta", 1), 400, "bad"),
		toolgatetest.Text("whole"), toolgatetest.Text("other seed"), toolgatetest.Text("other prompt"), toolgatetest.Text("mended"))
	model := cache.New(srv.Model(), dir, "1")
	expect := func(model llm.Model, prompt, want string) {
		t.Helper()
		if result, _ := run(t, model, prompt); result.Text != want {
			t.Fatalf("got %q, want %q", result.Text, want)
		}
	}
	for _, want := range []string{"cut", "", "", "whole", "whole"} {
		expect(model, "Hi", want)
	}
	expect(cache.New(srv.Model(), dir, "2"), "Hi", "other seed")
	expect(model, "Ho", "other prompt")
	files, _ := filepath.Glob(filepath.Join(dir, "*"))
	for _, file := range files {
		if err := os.Truncate(file, 20); err != nil {
			t.Fatal(err)
		}
	}
	expect(model, "Hi", "mended")
	expect(model, "Hi", "mended")
	if _, ok := model.(llm.TokenCounter); !ok {
		t.Error("the cache hides the model's token counter")
	}
}

func TestAReplyThatTheLoopRefusesIsNotKept(t *testing.T) {
	srv := toolgatetest.New(t, toolgatetest.Block(`{"type":"tool_result","tool_use_id":"a"}`), toolgatetest.Text("Rain."))
	model := cache.New(srv.Model(), t.TempDir(), "1")
	if first, _ := run(t, model, "Rain?"); first.Stop != toolgate.StopError {
		t.Fatalf("the first run gave %+v", first)
	}
	if again, _ := run(t, model, "Rain?"); again.Text != "Rain." {
		t.Errorf("the rerun stopped with %s: %s", again.Stop, again.Detail)
	}
}
