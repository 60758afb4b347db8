package completions_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/toolgate/toolgate/claude"
	"github.com/toolgate/toolgate/internal/completions"
	"github.com/toolgate/toolgate/internal/outline"
	"github.com/toolgate/toolgate/internal/testkit/testenv"
	"github.com/toolgate/toolgate/internal/testkit/wiretest"
	"github.com/toolgate/toolgate/llm"
	"github.com/toolgate/toolgate/toolgatetest"
)

func parse(t testing.TB, members string) *completions.Request {
	t.Helper()
	r, err := completions.ParseRequest([]byte(`{"model":"claude-sonnet-5-6",` + members + `}`))
	if err != nil {
		t.Fatal(err)
	}
	return r
}

// strict returns a function that sends a request to a server that refuses what the API refuses.
func strict(t *testing.T) func(*completions.Request) {
	srv := toolgatetest.NewFunc(t, func(*toolgatetest.Request) toolgatetest.Reply { return toolgatetest.Text("ok") })
	return func(r *completions.Request) {
		t.Helper()
		for i, o := range r.Outlines() {
			if o.Plain && !outline.OfAll(r.Messages[i].Content).Plain {
				t.Errorf("taken for plain: %s", r.Messages[i].Content)
			}
		}
		if _, err := claude.New(r.Model, srv.Options()...).Send(t.Context(), &r.Request, func(llm.Chunk) {}); err != nil {
			body, _ := wiretest.EncodeRequest(r.Model, false, &r.Request)
			t.Fatalf("%v\n%s", err, body)
		}
	}
}

func TestAutoGenRequestsAreAccepted(t *testing.T) {
	send := strict(t)
	files, _ := filepath.Glob(filepath.Join(testenv.Data(t, "autogen-requests"), "*.json"))
	if len(files) == 0 {
		t.Fatal("no requests")
	}
	for _, file := range files {
		body, _ := os.ReadFile(file)
		r, err := completions.ParseRequest(body)
		if err != nil {
			t.Fatalf("%s: %v", file, err)
		}
		r.Model = toolgatetest.ModelName
		send(r)
		sent, _ := wiretest.EncodeRequest(r.Model, false, &r.Request)
		for _, content := range gjson.GetBytes(body, "messages.#.content").Array() {
			if text := llm.Text(content.Str); !strings.Contains(string(sent), string(text[len(`{"type":"text","text":"`):len(text)-1])) {
				t.Errorf("%s: lost %q", file, content.Str)
			}
		}
		if r.Legacy != gjson.GetBytes(body, "functions").Exists() {
			t.Errorf("%s: Legacy is %t", file, r.Legacy)
		}
	}
}

// turnLines shows a conversation as one line a turn.
func turnLines(messages []llm.Message) []string {
	var lines []string
	for _, m := range messages {
		line := string(m.Role)
		for _, b := range m.Content {
			if use, ok := b.ToolUse(); ok {
				line += " | call " + use.ID
			} else if result, ok := b.ToolResult(); ok && result.IsError {
				line += " | error " + result.ID
			} else if ok {
				line += " | " + result.ID + "=" + result.Text
			} else if b.Type() == "text" {
				line += " | " + b.Text()
			} else {
				line += " | " + b.Type() + " " + gjson.GetBytes(b, "source.media_type").Str + gjson.GetBytes(b, "source.url").Str
			}
		}
		lines = append(lines, line)
	}
	return lines
}

const (
	hi       = `{"role":"user","content":"hi"}`
	twoCalls = `{"role":"assistant","content":null,"tool_calls":[{"id":"a","function":{"name":"f","arguments":""}},{"id":"b","function":{"name":"f","arguments":"{bad"}}]}`
	answerA  = `{"role":"tool","tool_call_id":"a","content":"1"}`
	answerB  = `{"role":"tool","tool_call_id":"b","content":"2"}`
	oneTool  = `"messages":[` + hi + `],"tools":[{"type":"function","function":{"name":"f","strict":true}}]`
	legacy   = `"messages":[` + hi + `],"functions":[{"name":"f","parameters":{}}]`
)

func TestTurns(t *testing.T) {
	send := strict(t)
	for name, c := range map[string]struct{ messages, want []string }{
		"speakers stay visible": {
			[]string{`{"role":"user","name":"critic","content":"hi"}`, `{"role":"assistant","name":"me","content":"x"}`, hi, `{"role":"assistant","name":"other","content":"y"}`},
			[]string{"user | critic: hi", "assistant | x", "user | hi", "assistant | other: y", "user | (no message)"},
		},
		"results share a turn, ahead of text": {
			[]string{hi, twoCalls, answerB, hi, answerA},
			[]string{"user | hi", "assistant | call a | call b", "user | a=1 | b=2 | hi"},
		},
		"missing and stray results": {
			[]string{answerA, twoCalls, answerB, answerB},
			[]string{"user | Result of an earlier tool call: 1", "assistant | call a_1 | call b", "user | error a_1 | b=2 | Result of an earlier tool call: 2"},
		},
		"system messages anywhere": {
			[]string{`{"role":"developer","content":"lead"}`, hi, `{"role":"system","name":"judge","content":"pick"}`},
			[]string{"user | hi | System (judge): pick"},
		},
		"half of a surrogate pair": {[]string{`{"role":"user","content":"\ud83d \ud83d\ude00"}`}, []string{"user | \ufffd 😀"}},
		"media": {
			[]string{`{"role":"user","name":"n","content":[{"type":"image_url","image_url":{"url":"https://example.com/a.png"}},{"type":"text","text":" "},
				{"type":"image_url","image_url":{"url":"data:image/png;base64,iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="}},
				{"type":"file","file":{"file_data":"data:application/pdf;base64,JVBERi0xLjQK"}}]}`},
			[]string{"user | n: | image https://example.com/a.png | image image/png | document application/pdf"},
		},
	} {
		r := parse(t, `"temperature":0.2,"messages":[`+strings.Join(c.messages, ",")+`]`)
		wiretest.Equal(t, map[string]any{name: turnLines(r.Messages)}, map[string]any{name: c.want})
		send(r)
	}
}

func TestAnyConversationIsAcceptedAndKeepsItsHistory(t *testing.T) {
	pieces := []string{
		hi, twoCalls, answerA, answerB, `{"role":"user","content":""}`, `{"role":"system","content":"s"}`,
		`{"role":"assistant","content":"\n"}`, `{"role":"assistant","content":"text "}`, `{"role":"function","name":"f","content":null}`,
		`{"role":"assistant","function_call":{"name":"f","arguments":"[]"}}`, `{"role":"tool","tool_call_id":"a.1","content":""}`,
		`{"role":"assistant","tool_calls":[{"id":"a.1","function":{"name":"f"}},{"id":"a_1_0","function":{"name":""}},{"function":{"name":"f"}}]}`,
	}
	send, random := strict(t), rand.New(rand.NewPCG(3, 4))
	for range 300 {
		var messages []string
		for range 1 + random.IntN(8) {
			messages = append(messages, pieces[random.IntN(len(pieces))])
		}
		messages = append(messages, pieces[[]int{0, 2, 4, 5}[random.IntN(4)]])
		before := parse(t, `"messages":[`+strings.Join(messages, ",")+`]`)
		after := parse(t, `"messages":[`+strings.Join(append(messages, twoCalls, pieces[random.IntN(len(pieces))]), ",")+`]`)
		send(before)
		send(after)
		wiretest.Equal(t, []any{after.System, after.Messages[:len(before.Messages)]}, []any{before.System, before.Messages})
	}
}

func TestFields(t *testing.T) {
	send := strict(t)
	for _, c := range []struct{ model, members, fields string }{
		{"claude-sonnet-5-6", oneTool + `,"top_p":1,"n":1,"stop":["END","\n"],"tool_choice":"auto"`, `{"stop_sequences":["END"]}`},
		{"claude-sonnet-5-6", oneTool + `,"tool_choice":"none","parallel_tool_calls":false`, `{"tool_choice":{"type":"none"}}`},
		{"claude-sonnet-5-6", legacy, `{"tool_choice":{"type":"auto","disable_parallel_tool_use":true}}`},
		{"claude-opus-5", oneTool + `,"tool_choice":"required"`, `{"tool_choice":{"type":"any"}}`},
		{"claude-haiku-4-5", legacy + `,"function_call":{"name":"f"}`, `{"tool_choice":{"type":"tool","name":"f","disable_parallel_tool_use":true}}`},
		{"claude-haiku-4-5", oneTool + `,"thinking":{"type":"enabled","budget_tokens":9000}`, `{"thinking":{"type":"enabled","budget_tokens":9000}}`},
	} {
		r, err := completions.ParseRequest(fmt.Appendf(nil, `{"model":%q,%s}`, c.model, c.members))
		if err != nil {
			t.Fatal(err)
		}
		wiretest.Equal(t, r.Fields, json.RawMessage(c.fields))
		send(r)
	}
}

func TestSchemasAreAdaptedButDeclaredAsGiven(t *testing.T) {
	send := strict(t)
	for _, parameters := range []string{
		`{"type":"object","properties":{"a":{},"b":{}},"anyOf":[{"required":["a"]},{"required":["b"]}]}`,
		`{"type":"object","properties":{"n":{"minimum":0,"exclusiveMinimum":true}}}`,
		`{"type":"object","properties":{"pair":{"items":[{},{}]}}}`,
		`{"type":"object","properties":{"a":{"required":true}}}`,
		`{"$schema":"http://json-schema.org/draft-07/schema#","type":"object","properties":{"a":{"pattern":"("}}}`,
		`{"type":"object","properties":{"año":{"type":"integer"}}}`,
		`{"$schema":"http://json-schema.org/draft-07/schema#","type":"object","properties":{"pair":{"items":[{},{}]}}}`,
	} {
		r := parse(t, `"messages":[`+hi+`],"functions":[{"name":"f","parameters":`+parameters+`}]`)
		if string(r.Declared[0].Schema()) != parameters || string(r.Tools[0].Schema()) == parameters {
			t.Errorf("declared %s and sent %s", r.Declared[0], r.Tools[0])
		}
		send(r)
	}
}

func TestResponseFormat(t *testing.T) {
	send := strict(t)
	of := func(schema string) string {
		return `{"type":"json_schema","json_schema":{"name":"x","schema":` + schema + `}}`
	}
	for format, enforced := range map[string]bool{
		of(`{"type":"object","properties":{"n":{"type":"integer","minimum":1}}}`):                             true,
		of(`{"type":"object","properties":{"m":{"type":"object","additionalProperties":{"type":"string"}}}}`): false,
		of(`{"type":"object"}`):  false,
		`{"type":"json_object"}`: false,
	} {
		r := parse(t, `"messages":[`+hi+`],"response_format":`+format)
		if (r.Fields["output_config"] != nil) != enforced || !strings.Contains(r.System.Text(), "one JSON object") {
			t.Errorf("%s: got %s and %s", format, r.Fields, r.System)
		}
		send(r)
	}
}

func TestBadRequestsNameTheirFault(t *testing.T) {
	for members, want := range map[string]string{
		`"messages":[]`:                                                   "messages: must not be empty",
		`"messages":[{"role":"bot"}]`:                                     "messages[0]: the role must be",
		oneTool + `,"n":2`:                                                "n: only 1",
		oneTool + `,"max_tokens":-1`:                                      "max_tokens: must be",
		oneTool + `,"model":"other"`:                                      "model: appears twice",
		oneTool + `,"tool_choice":{"name":"g"}`:                           `no function named "g"`,
		oneTool + `,"functions":[{"name":"f"}]`:                           "used twice",
		legacy + `,"tools":[{"type":"custom"}]`:                           "tools[0]: the name",
		legacy + `,"response_format":{"type":""}`:                         "response_format",
		`"messages":[{"role":"user","content":[{"type":"input_audio"}]}]`: `"input_audio" is not supported`,
		`"messages":[{"role":"user","content":[{"type":"image_url","image_url":"file:///a"}]}]`: "an image must be",
	} {
		if _, err := completions.ParseRequest([]byte(`{"model":"m",` + members + `}`)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", members, err, want)
		}
	}
}

func FuzzParseRequest(f *testing.F) {
	f.Add(`{"model":"m",` + oneTool + `,"stop":"x","response_format":{"type":"json_object"}}`)
	f.Add(`{"model":"m","messages":[` + twoCalls + `,` + answerA + `,{"role":"user","name":"n","content":[{"type":"text","text":"a"}]}]}`)
	f.Fuzz(func(t *testing.T, body string) {
		r, err := completions.ParseRequest([]byte(body))
		if err != nil {
			return
		}
		if sent, err := wiretest.EncodeRequest(r.Model, true, &r.Request); err != nil || !json.Valid(sent) {
			t.Errorf("got %s, %v", sent, err)
		}
		if sent, err := (completions.Target{Model: r.Model, LimitField: "max_tokens"}).EncodeRequest(&r.Request); err != nil || !json.Valid(sent) {
			t.Errorf("got %s, %v", sent, err)
		}
	})
}

func BenchmarkParseRequest(b *testing.B) {
	turn := twoCalls + "," + answerA + `,{"role":"tool","tool_call_id":"b","content":"` + strings.Repeat(`{\"key\": \"some value\"}, `, 60) + `"}`
	for _, turns := range []int{1, 100, 1000} {
		body := []byte(`{"model":"m","messages":[` + hi + strings.Repeat(","+turn, turns) + `]}`)
		b.Run(fmt.Sprint(len(body)/1000, "KB"), func(b *testing.B) {
			b.SetBytes(int64(len(body)))
			for b.Loop() {
				if _, err := completions.ParseRequest(body); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
