package gateway_test

import (
	"bytes"
	"encoding/base64"
	"image"
	"image/png"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	tt "github.com/toolgate/toolgate/toolgatetest"
)

func eachOpenAIStyle(t *testing.T, test func(t *testing.T, c *chat)) {
	for _, name := range []string{"openai", "openai streamed"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := newRig(t).chat(styles[name])
			c.fields = map[string]string{}
			test(t, c)
		})
	}
}

func TestOpenAIMembersReachClaude(t *testing.T) {
	eachOpenAIStyle(t, func(t *testing.T, c *chat) {
		c.fields = map[string]string{"reasoning_effort": `"low"`, "tool_choice": `{"type":"auto"}`, "user": `"ann@example.com"`, "verbosity": `"low"`}
		c.api.Add(tt.Text("Hi."))
		c.next()
		contains(t, string(c.last().Body), `"effort":"low"`, `"user_id"`, "!ann@example.com", "answers short")
	})
}

func TestWhatClaudeCannotDoIsRefusedByName(t *testing.T) {
	c := newRig(t).chat(style{openAI: true})
	for name, value := range map[string]string{
		"logit_bias": `{"1":-100}`, "modalities": `["audio"]`, "moderation": "{}", "mcp_servers": "[]", "reasoning_effort": `"hard"`, "stop": "[1]", "verbosity": "3",
	} {
		c.fields = map[string]string{name: value}
		c.try().want(t, 400, name+": ")
	}
}

func TestJSONModeGivesBareJSON(t *testing.T) {
	eachOpenAIStyle(t, func(t *testing.T, c *chat) {
		c.fields["response_format"] = `{"type":"json_object"}`
		for _, answer := range []string{"```json\n{\"ok\": true}\n```", "Here it is: {\"ok\": true}"} {
			c.api.Add(tt.Text(answer).DeltaSize(2))
			c.next()
			if got := c.reply.Content.Text(); got != `{"ok": true}` {
				t.Errorf("%q became %q", answer, got)
			}
			c.say("Again.")
		}
	})
}

func TestOnlyAllowedToolsAreDelivered(t *testing.T) {
	eachOpenAIStyle(t, func(t *testing.T, c *chat) {
		c.lookUp()
		c.fields["tool_choice"] = `{"type":"allowed_tools","allowed_tools":{"mode":"auto","tools":[{"type":"function","function":{"name":"get_order"}}]}}`
		c.api.Add(tt.Call("refund", refund30), tt.Call("get_order", orderA))
		c.next().want(t, 200, "get_order", "!refund")
	})
}

func TestACustomToolTakesTextThatMatchesItsGrammar(t *testing.T) {
	for syntax, grammar := range map[string]string{"regex": `add \d+\n?`, "lark": "start: \"add\"i \" \" INT /.*/s\n%import common.INT"} {
		eachOpenAIStyle(t, func(t *testing.T, c *chat) {
			c.fields["tools"] = `[{"type":"custom","custom":{"name":"calc","format":{"type":"grammar","grammar":{"syntax":"` + syntax + `","definition":` + quoted(grammar) + `}}}}]`
			c.fields["tool_choice"] = `{"type":"custom","custom":{"name":"calc"}}`
			c.api.Add(tt.Call("calc", `{"input":"drop all"}`), tt.Thinking("hm").Call("calc", `{"input":"add 2\n"}`), tt.Text("Done."))
			_, calls, _ := strings.Cut(c.try().want(t, 200, "!drop all").text, `"tool_calls":`)
			call := gjson.Get(calls, "0")
			if got := call.Get("[type,custom.name,custom.input]").Raw; got != `["custom","calc","add 2\n"]` {
				t.Fatalf("got %s", call)
			}
			first := c.last()

			delete(c.fields, "tool_choice")
			c.messages = append(c.messages, `{"role":"assistant","tool_calls":[`+call.Raw+`]}`, `{"role":"tool","tool_call_id":`+call.Get("id").Raw+`,"content":"2"}`)
			c.next().want(t, 200, "Done.")
			extends(t, c.last(), first)
		})
	}
}

func TestMediaInDataURLsIsLabelledByItsBytes(t *testing.T) {
	var picture bytes.Buffer
	ok(t, png.Encode(&picture, image.NewGray(image.Rect(0, 0, 1, 1))))
	data := base64.StdEncoding.EncodeToString(picture.Bytes())
	c := newRig(t).chat(style{openAI: true})
	c.messages = []string{`{"role":"user","content":[{"type":"image_url","image_url":{"url":"data:image/jpeg;base64,` + data + `"}},
		{"type":"image_url","image_url":{"url":"data:application/octet-stream;base64,` + data + `"}},
		{"type":"file","file":{"file_data":"` + data + `"}}, {"type":"file","file":{"file_data":"data:text/csv;base64,YSxi"}}]}`}
	c.api.Add(tt.Text("A dot."))
	c.next()
	if got := gjson.GetBytes(c.last().Body, "messages.0.content.#.source.media_type").Raw; got != `["image/png","image/png","image/png","text/plain"]` {
		t.Errorf("got %s", got)
	}
}
