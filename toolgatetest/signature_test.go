package toolgatetest_test

import (
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	tt "github.com/toolgate/toolgate/toolgatetest"
)

// converse returns the request that follows three replies, each of thinking and a call.
func converse(t *testing.T, model string) string {
	srv := tt.New(t,
		tt.Thinking("one").Call("f", `{"id":9007199254740993,"n":50}`),
		tt.Reply{}.RedactedThinking().Call("f", "{}"),
		tt.Thinking("").Call("f", "{}"))
	body := on(model, with("system", `"Be brief."`, "tools", list(tool)))
	for range 3 {
		content := gjson.Get(post(t, srv, messages, body).body, "content")
		body = edit(body, "messages.-1", `{"role":"assistant","content":`+content.Raw+`}`,
			"messages.-1", user(edit(result, "tool_use_id", content.Get("1.id").Raw)))
	}
	return body
}

func TestSignaturesBindHistory(t *testing.T) {
	const bound = "bound to a different conversation"
	const first, second, third = "messages.1.content.0", "messages.3.content.0", "messages.5.content.0"
	for name, c := range map[string]struct {
		edits []string
		want  string
	}{
		"unchanged":           {nil, ""},
		"appended":            {[]string{"messages.-1", user(text), "max_tokens", "5"}, ""},
		"last result changed": {[]string{"messages.6.content.0.content", `"other"`}, ""},
		"markers moved":       {[]string{"tools.0.cache_control.type", `"ephemeral"`, "messages.2.content.0.content", list(edit(marked, "text", `"ok"`))}, ""},
		"spelled differently": {[]string{"messages.0.content", list(text), "messages.1.content.1.input", `{"n":5.00e1, "\u0069d":9007199254740993}`}, ""},
		"first dropped":       {[]string{first, ""}, ""},
		"last dropped":        {[]string{third, ""}, ""},
		"all dropped":         {[]string{first, "", second, "", third, "", "system", `"Other."`}, ""},
		"another model":       {[]string{"model", `"claude-opus-5-6"`, "system", `"Other."`}, ""},
		"middle dropped":      {[]string{second, ""}, bound},
		"system changed":      {[]string{"system", `"Other."`}, bound},
		"tool hidden":         {[]string{"tools", ""}, bound},
		"result shortened":    {[]string{"messages.2.content.0.content", `"o"`}, bound},
		"number rounded":      {[]string{"messages.1.content.1.input.id", "9007199254740992"}, bound},
		"thinking reworded":   {[]string{first + ".thinking", `"two"`}, "Invalid `signature`"},
		"redaction altered":   {[]string{second + ".data", `"x"`}, "Invalid `data`"},
	} {
		t.Run(name, func(t *testing.T) {
			check(t, agreeable(t), edit(converse(t, "sonnet-5-6"), c.edits...), c.want)
		})
	}
}

func TestWhereSignaturesBindNothing(t *testing.T) {
	srv := agreeable(t)
	check(t, srv, edit(converse(t, "sonnet-5"), "system", `"Other."`), "")

	dropping := edit(converse(t, "sonnet-5-6"), "system", `"Other."`,
		"thinking", `{"type":"adaptive","block_binding":{"prefix_mismatch_behavior":"drop_block"}}`)
	check(t, srv, dropping, "needs the beta")
	check(t, srv, dropping, "", "anthropic-beta", "other, thinking-binding-controls-2026-08-01")

	const stated = `{"type":"thinking","thinking":"","signature":"s"}`
	srv.Add(tt.Block(stated))
	if got := post(t, srv, messages, hello); !strings.Contains(got.body, `"signature":"s"`) {
		t.Errorf("got %s", got.body)
	}
	check(t, srv, talk(user(text, text), assistant(stated, text), user(text)), "")
}

func TestCompactionReplacesTheHistory(t *testing.T) {
	srv := agreeable(t).Add(tt.Block(`{"type":"compaction","content":"So far."}`).Thinking("hm").Text("ok"))
	content := gjson.Get(post(t, srv, messages, hello).body, "content").Raw
	check(t, srv, talk(`{"role":"assistant","content":`+content+`}`, user(text)), "")
}
