package toolgatetest_test

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"image"
	"image/png"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

	tt "github.com/toolgate/toolgate/toolgatetest"
)

// edit sets paths in a body to JSON values, given in pairs. An empty value deletes.
func edit(body string, pairs ...string) string {
	for i := 0; i < len(pairs); i += 2 {
		if pairs[i+1] == "" {
			body, _ = sjson.Delete(body, pairs[i])
		} else {
			body, _ = sjson.SetRaw(body, pairs[i], pairs[i+1])
		}
	}
	return body
}

func list(items ...string) string { return "[" + strings.Join(items, ",") + "]" }

func repeated(n int, format string) string {
	items := make([]string, n)
	for i := range items {
		items[i] = strings.ReplaceAll(format, "#", fmt.Sprint(i))
	}
	return strings.Join(items, ",")
}

func from(role string) func(...string) string {
	return func(blocks ...string) string { return fmt.Sprintf(`{"role":%q,"content":%s}`, role, list(blocks...)) }
}

var user, assistant, system = from("user"), from("assistant"), from("system")

const (
	text       = `{"type":"text","text":"hi"}`
	call       = `{"type":"tool_use","id":"t1","name":"f","input":{}}`
	result     = `{"type":"tool_result","tool_use_id":"t1","content":"ok"}`
	search     = `{"type":"server_tool_use","id":"s1","name":"web_search","input":{}}`
	found      = `{"type":"web_search_tool_result","tool_use_id":"s1","content":[]}`
	tool       = `{"name":"f","input_schema":{"type":"object"}}`
	closed     = `{"type":"object","additionalProperties":false}`
	marked     = `{"type":"text","text":"hi","cache_control":{"type":"ephemeral"}}`
	markedLong = `{"type":"text","text":"hi","cache_control":{"type":"ephemeral","ttl":"1h"}}`
)

func with(pairs ...string) string      { return edit(hello, pairs...) }
func talk(messages ...string) string   { return with("messages", list(messages...)) }
func on(model, body string) string     { return edit(body, "model", `"claude-`+model+`"`) }
func withSchema(schema string) string  { return with("tools", list(edit(tool, "input_schema", schema))) }
func strictRoot(schema string) string  { return edit(withSchema(schema), "tools.0.strict", "true") }
func strictField(schema string) string { return strictRoot(edit(closed, "properties.a", schema)) }
func thinking(kind string) string      { return with("thinking.type", `"`+kind+`"`) }
func budget(tokens string) string      { return edit(thinking("enabled"), "thinking.budget_tokens", tokens) }
func forced(body, choice string) string {
	return edit(body, "tools", list(tool), "tool_choice", choice)
}
func answered(content string) string {
	return talk(user(text), assistant(call), user(edit(result, "content", content)))
}

func media(kind, mediaType string, data []byte) string {
	return fmt.Sprintf(`{"type":%q,"source":{"type":"base64","media_type":%q,"data":%q}}`, kind, mediaType, base64.StdEncoding.EncodeToString(data))
}

// check posts a body and expects a refusal that mentions want, or success if want is empty.
func check(t *testing.T, srv *tt.Server, body, want string, headers ...string) {
	t.Helper()
	if want != "" {
		srv.ExpectRefusal(want)
	}
	got := post(t, srv, messages, body, headers...)
	message := gjson.Get(got.body, "error.message").Str
	if (got.status == 200) != (want == "") || !strings.Contains(message, want) {
		t.Errorf("got %d %q (%v), want %q", got.status, message, got.err, want)
	}
}

func agreeable(t *testing.T) *tt.Server {
	return tt.NewFunc(t, func(*tt.Request) tt.Reply { return tt.Text("ok") })
}

func TestRules(t *testing.T) {
	var picture bytes.Buffer
	png.Encode(&picture, image.NewGray(image.Rect(0, 0, 4, 4)))
	good, cut := picture.Bytes(), picture.Bytes()[:picture.Len()-20]
	strictTools := func(n int) string {
		return with("tools", list(repeated(n, `{"name":"f#","strict":true,"input_schema":`+closed+`}`)))
	}
	fields := func(n int, schema string) string {
		return strictRoot(edit(closed, "properties", "{"+repeated(n, `"p#":`+schema)+"}"))
	}
	automatic := func(body string) string { return edit(body, "cache_control", `{"type":"ephemeral"}`) }

	// Each refused request stands beside one like it that is accepted.
	for _, c := range []struct{ name, refused, want, accepted string }{
		{"malformed", hello + "}", "not a valid JSON", hello + "\n"},
		{"not UTF-8", strings.Replace(hello, "hi", "\xff", 1), "not a valid JSON", hello},
		{"unknown model", on("sonet-5", hello), "model: claude-sonet-5", on("sonnet-5", hello)},
		{"retired model", on("sonnet-4-5", hello), "model: claude-sonnet-4-5", on("sonnet-4-6", hello)},
		{"no max_tokens", with("max_tokens", ""), "max_tokens", with("max_tokens", "0")},
		{"output cap", with("max_tokens", "128001"), "max_tokens", with("max_tokens", "128000")},
		{"output cap of 4.5", on("haiku-4-5", with("max_tokens", "64001")), "max_tokens", on("haiku-4-5", with("max_tokens", "64000"))},
		{"no messages", talk(), "at least 1", hello},
		{"many messages", talk(repeated(100_001, "0")), "at most 100000", hello},
		{"thread", with("thread.type", `"create"`), "thread", with("metadata.user_id", `"u"`)},
		{"sampling", with("top_k", "1"), "top_k", on("opus-4-6", with("top_k", "1"))},

		{"tool name", with("tools", list(edit(tool, "name", `"a.b"`))), "tools.0.custom.name", with("tools", list(tool))},
		{"long tool name", with("tools", list(edit(tool, "name", `"`+strings.Repeat("a", 129)+`"`))), "tools.0.custom.name",
			with("tools", list(edit(tool, "name", `"`+strings.Repeat("a", 128)+`"`)))},
		{"repeated tool", with("tools", list(tool, tool)), "unique", with("tools", list(tool, `{"type":"web_search_20250305","name":"web_search"}`))},
		{"root type", withSchema(`{"type":"array"}`), "input_schema.type", withSchema(closed)},
		{"root anyOf", withSchema(edit(closed, "anyOf", "[{}]")), "top level", withSchema(edit(closed, "properties.a.anyOf", "[{}]"))},
		{"property key", withSchema(edit(closed, "properties", `{"año":{}}`)), "Property keys", withSchema(edit(closed, "properties", `{"a.b-c":{}}`))},
		{"old draft", withSchema(edit(closed, "properties.a.items", "[{}]")), "2020-12", withSchema(edit(closed, "properties.a.pattern", `"(?=a)"`))},

		{"strict open object", strictField(`{"type":"object"}`), "additionalProperties", strictField(closed)},
		{"strict bound", strictField(`{"type":"integer","minimum":1}`), "'minimum'", withSchema(edit(closed, "properties.a.minimum", "1"))},
		{"strict length", strictField(`{"items":{"maxLength":1}}`), "'maxLength'", strictField(`{"items":{"default":"a"}}`)},
		{"strict minItems", strictField(`{"minItems":2}`), "'minItems'", strictField(`{"minItems":1}`)},
		{"strict oneOf", strictField(`{"oneOf":[{}]}`), "'oneOf'", strictField(`{"allOf":[{}]}`)},
		{"strict anyOf", strictField(`{"type":"string","anyOf":[{}]}`), "'anyOf'", strictField(`{"anyOf":[{}]}`)},
		{"strict enum", strictField(`{"enum":[[1]]}`), "'enum'", strictField(`{"enum":[1,null]}`)},
		{"strict format", strictField(`{"format":"regex"}`), "'format'", strictField(`{"format":"uuid"}`)},
		{"strict lookahead", strictField(`{"pattern":"a(?!b)"}`), "'pattern'", strictField(`{"pattern":"a(?:b)"}`)},
		{"strict boundary", strictField(`{"pattern":"\\b"}`), "'pattern'", strictField(`{"pattern":"\\\\b"}`)},
		{"strict nullable", strictField(`{"nullable":true}`), "'nullable'", on("sonnet-5-5", strictField(`{"nullable":true}`))},
		{"strict recursion", strictField(`{"$ref":"#"}`), "recursive", edit(strictField(`{"$ref":"#/$defs/b"}`), "tools.0.input_schema.$defs", `{"b":{}}`)},
		{"strict foreign ref", strictField(`{"$ref":"other.json"}`), "local", hello},
		{"strict tools", strictTools(21), "strict tools", strictTools(20)},
		{"strict optionals", fields(25, "{}"), "optional", fields(24, "{}")},
		{"strict unions", fields(17, `{"type":["string","null"]}`), "union", fields(16, `{"type":["string","null"]}`)},
		{"output format", with("output_config.format.schema", `{"type":"object"}`), "output_config.format", with("output_config.format.schema", closed)},

		{"unanswered call", talk(user(text), assistant(call), user(text)), "without `tool_result`", talk(assistant(call), user(result), user(text))},
		{"final call", on("haiku-4-5", talk(user(text), assistant(call))), "without `tool_result`", on("haiku-4-5", talk(user(text), assistant(text)))},
		{"text before result", talk(user(text), assistant(call), user(text, result)), "before any other", talk(user(text), assistant(call), assistant(text), user(result, text))},
		{"stray result", talk(user(result)), "unexpected `tool_use_id`", hello},
		{"two results", talk(assistant(call), user(result, result)), "single", hello},
		{"repeated id", talk(assistant(call, call), user(result)), "unique", hello},
		{"bad id", talk(assistant(edit(call, "id", `"a:b"`))), "tool_use.id", hello},
		{"input not an object", talk(assistant(edit(call, "input", `"{}"`)), user(result)), "tool_use.input", hello},
		{"call by the user", talk(user(call)), "only be in `assistant`", hello},
		{"empty error", edit(answered(`""`), "messages.2.content.0.is_error", "true"), "is_error", answered(`""`)},
		{"pending server tool", talk(assistant(search, call), user(result, text)), "pending", talk(assistant(search, call), user(result))},
		{"text after a pause", talk(assistant(search), user(text)), "pending", talk(assistant(search), assistant(found), user(text))},
		{"blank text", with("messages.0.content", `" \n"`), "non-whitespace", hello},
		{"blank result text", answered(`[{"type":"text","text":""}]`), "tool_result.content.0.text", answered(list(text))},
		{"blank system", with("system", `[{"type":"text","text":" "}]`), "system.0.text", with("system", `"Be brief."`)},
		{"empty message", talk(user(text), assistant(), user(text)), "non-empty content", hello},
		{"speaker's name", with("messages.0.name", `"critic"`), "messages.0.name", hello},
		{"role", with("messages.0.role", `"tool"`), "messages.0.role", hello},
		{"prefill", talk(user(text), assistant(text)), "prefill", talk(user(text), assistant(text, search))},

		{"system first", talk(system(text), user(text)), "first", talk(user(text), system(text), system(text))},
		{"system after text", talk(user(text), assistant(text), system(text)), "must follow", talk(user(text), assistant(search, found), system(text))},
		{"system before user", talk(user(text), system(text), user(text)), "must be last", talk(user(text), system(text), assistant(text), user(text))},
		{"system on an old model", on("opus-4-7", talk(user(text), system(text))), "'system'", on("opus-4-8", talk(user(text), system(text)))},

		{"five markers", talk(user(repeated(5, marked))), "maximum of 4", talk(user(repeated(4, marked)))},
		{"automatic marker's slot", automatic(talk(user(repeated(4, marked), text))), "maximum of 4", automatic(talk(user(repeated(3, marked), text)))},
		{"automatic marker's ttl", automatic(talk(user(markedLong))), "must match", automatic(talk(user(markedLong, text)))},
		{"ttl order", talk(user(marked, markedLong)), "must not come after", talk(user(markedLong, marked))},
		{"ttl value", talk(user(edit(marked, "cache_control.ttl", `"2h"`))), "'5m' or '1h'", hello},
		{"marker on thinking", talk(assistant(edit(marked, "type", `"thinking"`, "thinking", `""`)), user(text)), "thinking.cache_control", hello},
		{"thinking without text", talk(assistant(`{"type":"thinking","signature":"s"}`), user(text)), "thinking.thinking", hello},
		{"invented signature", talk(assistant(`{"type":"thinking","thinking":"","signature":"s"}`), user(text)), "Invalid `signature`", hello},

		{"thinking disabled", thinking("disabled"), "thinking.type", on("sonnet-5", thinking("disabled"))},
		{"thinking enabled", budget("1024"), "thinking.type", thinking("adaptive")},
		{"adaptive on 4.5", on("haiku-4-5", thinking("adaptive")), "thinking.type", on("haiku-4-5", budget("1024"))},
		{"between tools", thinking("between_tools"), "thinking.type", on("sonnet-5-5", thinking("between_tools"))},
		{"disabled at max effort", on("opus-5", edit(thinking("disabled"), "output_config.effort", `"max"`)), "effort max",
			on("opus-5", edit(thinking("disabled"), "output_config.effort", `"high"`))},
		{"small budget", on("opus-4-6", budget("1023")), "budget_tokens", on("opus-4-6", budget("1024"))},
		{"large budget", on("opus-4-6", budget("2000")), "budget_tokens", on("opus-4-6", budget("1999"))},
		{"blank stop sequence", with("stop_sequences", `["\n"]`), "stop_sequences.0", with("stop_sequences", `["x"]`)},
		{"OpenAI's tier", with("service_tier", `"flex"`), "service_tier", with("service_tier", `"auto"`)},
		{"effort on Haiku 4.5", on("haiku-4-5", with("output_config.effort", `"low"`)), "effort", with("output_config.effort", `"low"`)},
		{"forced tool", forced(hello, `{"type":"any"}`), "tool_choice", on("fable-5", forced(hello, `{"type":"any"}`))},
		{"forced with thinking", on("opus-4-6", forced(budget("1024"), `{"type":"any"}`)), "forces", on("opus-4-6", forced(thinking("adaptive"), `{"type":"any"}`))},
		{"forced unknown tool", on("opus-5", forced(hello, `{"type":"tool","name":"g"}`)), "not found", on("opus-5", forced(hello, `{"type":"tool","name":"f"}`))},

		{"corrupt image", answered(list(media("image", "image/png", cut))),
			"messages.2.content.0.tool_result.content.0.image.source.base64.data: ", answered(list(media("image", "image/png", good)))},
		{"mislabelled image", talk(user(media("image", "image/jpeg", good))), "does not match", hello},
		{"image type", talk(user(media("image", "image/bmp", good))), "media_type", hello},
		{"corrupt PDF", talk(user(media("document", "application/pdf", good))),
			"messages.0.content.0.document.source.base64.data: ", talk(user(media("document", "application/pdf", []byte("%PDF-1.4"))))},
	} {
		t.Run(c.name, func(t *testing.T) {
			srv := agreeable(t)
			check(t, srv, c.refused, c.want)
			check(t, srv, c.accepted, "")
		})
	}
}

func TestTheNewVersionRefusesMore(t *testing.T) {
	for want, body := range map[string]string{
		"temperature": on("haiku-4-5", with("temperature", "1")),
		"`document`":  talk(assistant(`{"type":"document","source":{"type":"text","data":"x"}}`), user(text)),
		"citations":   talk(user(edit(text, "citations", "[{}]"))),
	} {
		srv := agreeable(t)
		check(t, srv, body, "")
		check(t, srv, body, want, "anthropic-version", "2026-10-21")
	}
	check(t, agreeable(t), hello, "anthropic-version", "anthropic-version", "")
}

func TestStatusesOfRefusals(t *testing.T) {
	srv := agreeable(t).ExpectRefusal("")
	for want, got := range map[string]answer{
		"200 ":                     post(t, srv, messages+"?beta=true", hello, "x-api-key", "", "authorization", "Bearer "+srv.Key),
		"401 authentication_error": post(t, srv, messages, hello, "x-api-key", "other"),
		"404 not_found_error":      post(t, srv, "/v1/complete", hello),
		"413 request_too_large":    post(t, srv, messages, hello+strings.Repeat(" ", 32_000_000)),
	} {
		if got := fmt.Sprint(got.status, " ", gjson.Get(got.body, "error.type").Str); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
	check(t, agreeable(t).AllowAnyModel(), on("sonnet-4-5", hello), "")
}

func TestAPausedTurnIsNotPrefill(t *testing.T) {
	srv := agreeable(t).Add(tt.Text("hi").Stop("pause_turn"))
	check(t, srv, hello, "")
	check(t, srv, talk(user(text), assistant(text)), "")
}
