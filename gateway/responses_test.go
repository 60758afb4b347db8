package gateway_test

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"image"
	"image/png"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/toolgate/toolgate/gateway"
	"github.com/toolgate/toolgate/llm"
	"github.com/toolgate/toolgate/store"
	tt "github.com/toolgate/toolgate/toolgatetest"
)

// A responsesClient sends requests that the test writes as items.
type responsesClient struct {
	*rig
	stream  bool
	headers []string
}

func eachResponsesForm(t *testing.T, test func(t *testing.T, c *responsesClient), changes ...func(*gateway.Config)) {
	for name, stream := range map[string]bool{"plain": false, "streamed": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, &responsesClient{rig: newRig(t, changes...), stream: stream})
		})
	}
}

func keepingEverything(c *gateway.Config) { c.RecordFull = true }

// try sends a request that has these members, a model and a form.
func (c *responsesClient) try(members string, args ...any) response {
	c.t.Helper()
	return c.send(responsesPath, fmt.Sprintf(`{"model":%q,"stream":%t,`, tt.ModelName, c.stream)+fmt.Sprintf(members, args...)+"}", c.headers...)
}

func (c *responsesClient) create(members string, args ...any) gjson.Result {
	c.t.Helper()
	return finalResponse(c.t, c.try(members, args...).want(c.t, 200).text, c.stream)
}

var shopFunctions = fmt.Sprintf(`"tools":[{"type":"function","name":"get_order","parameters":%s},{"type":"function","name":"refund","parameters":%s}]`,
	shopTools[0][1], shopTools[1][1])

func outputFor(response gjson.Result, output string) string {
	return fmt.Sprintf(`{"type":"function_call_output","call_id":%s,"output":%q}`, response.Get(`output.#(type=="function_call").call_id`).Raw, output)
}

func referencesTo(response gjson.Result) string {
	return strings.Trim(response.Get(`output.#.{"type":!"item_reference",id}`).Raw, "[]")
}

func wantJSON(t testing.TB, got gjson.Result, path, want string) {
	t.Helper()
	if raw := got.Get(path).Raw; raw != want {
		t.Errorf("%s is %s, not %s, in %s", path, raw, want, got)
	}
}

func TestAResponsesMembersReachClaude(t *testing.T) {
	eachResponsesForm(t, func(t *testing.T, c *responsesClient) {
		usage := llm.Usage{Tokens: llm.Tokens{Input: 5, CacheRead: 90, CacheWrite: 5, Output: 20}, OutputDetails: llm.OutputDetails{Thinking: 7}}
		c.api.Add(tt.Thinking("A greeting.").Text("Hi, and <welcome>.").Usage(usage).DeltaSize(3))
		got := c.create(`"instructions":"Be kind.","input":"Hello.","max_output_tokens":900,"text":{"verbosity":"low"},"metadata":{"a":
			"b"},"reasoning":{"effort":"low","summary":"auto"},"include":["reasoning.encrypted_content"],"previous_response_id":null`)
		wantJSON(t, gjson.ParseBytes(c.last().Body), "[system.#.text,messages.0.content.0.text,max_tokens,output_config.effort,thinking.display]",
			`[["Be kind.","Keep your answers short."],"Hello.",900,"low","summarized"]`)
		wantJSON(t, got, "[object,status,metadata.a,output.0.summary.0.text,output.1.content.0.text]", `["response","completed","b","A greeting.","Hi, and <welcome>."]`)
		wantJSON(t, got, "usage.[input_tokens,input_tokens_details.cached_tokens,output_tokens_details.reasoning_tokens,total_tokens]", `[100,90,7,120]`)
		if got.Get("output.0.encrypted_content").Str == "" {
			t.Errorf("there is no encrypted content in %s", got)
		}

		c.api.Add(tt.Thinking("Private.").Text("Cut").Stop(llm.StopMaxTokens), tt.Reply{}.Stop(llm.StopRefusal))
		got = c.create(`"reasoning":{"effort":"low"},"input":[{"role":"developer","content":"Rule."},{"role":"user","content":"Hello."},%s,{"role":"user","content":"More."}]`,
			strings.Trim(got.Get("output").Raw, "[]"))
		wantJSON(t, gjson.ParseBytes(c.last().Body), "[system.#.text,messages.#.content.#.text]", `[["Rule."],[["Hello."],["Hi, and <welcome>."],["More."]]]`)
		wantJSON(t, got, "[status,incomplete_details.reason,output.0.summary]", `["incomplete","max_output_tokens",[]]`)
		wantJSON(t, c.create(`"input":"No."`), "[incomplete_details.reason,output.#.type]", `["content_filter",["message"]]`)
	})
}

func TestAResponseTakesImagesAndFiles(t *testing.T) {
	var picture bytes.Buffer
	ok(t, png.Encode(&picture, image.NewGray(image.Rect(0, 0, 1, 1))))
	dot := `{"type":"input_image","detail":"auto","image_url":"data:image/png;base64,` + base64.StdEncoding.EncodeToString(picture.Bytes()) + `"}`
	c := &responsesClient{rig: newRig(t)}
	c.api.Add(tt.Text("Seen."))
	c.create(`"tools":[{"type":"function","name":"look"}],"input":[{"role":"user","content":[%s,{"type":"input_file","file_url":"https://example.com/a.pdf"},
		{"type":"input_file","filename":"a.csv","file_data":"data:text/csv;base64,YSxi"}]},{"type":"function_call","call_id":"c1","name":"look","arguments":""},
		{"type":"function_call_output","call_id":"c1","output":[{"type":"input_text","text":"Here."},%[1]s]}]`, dot)
	wantJSON(t, gjson.ParseBytes(c.last().Body), "messages.[0.content.#.source.type,2.content.0.content.#.type]", `[["base64","url","text"],["text","image"]]`)
}

func TestAResponseHasStructuredOutput(t *testing.T) {
	eachResponsesForm(t, func(t *testing.T, c *responsesClient) {
		c.api.Add(tt.Text(`{"ok":true}`), tt.Text("```json\n{}\n```").DeltaSize(2))
		c.create(`"input":"Go.","text":{"format":{"type":"json_schema","name":"a","strict":true,"schema":{"type":"object","properties":{"ok":{"type":"boolean"}}}}}`)
		wantJSON(t, gjson.ParseBytes(c.last().Body), "output_config.format.schema.properties.ok.type", `"boolean"`)
		wantJSON(t, c.create(`"input":"Go.","text":{"format":{"type":"json_object"}}`), "output.0.content.0.text", `"{}"`)
	})
}

func TestAResponseCallsACustomTool(t *testing.T) {
	eachResponsesForm(t, func(t *testing.T, c *responsesClient) {
		const tools = `"tools":[{"type":"custom","name":"calc","format":{"type":"grammar","syntax":"regex","definition":"add \\d+"}}]`
		c.api.Add(tt.Call("calc", `{"input":"drop all"}`), tt.Call("calc", `{"input":"add 1"}`).Call("calc", `{"input":"add 2"}`), done)
		got := c.create(tools + `,"input":"Add."`)
		wantJSON(t, got, "output.#.[type,input]", `[["custom_tool_call","add 1"],["custom_tool_call","add 2"]]`)
		first := c.last()
		c.create(tools+`,"input":[{"role":"user","content":"Add."},%s,%s]`, strings.Trim(got.Get("output").Raw, "[]"),
			strings.Trim(got.Get(`output.#.{"type":!"custom_tool_call_output",call_id,"output":!"3"}`).Raw, "[]"))
		extends(t, c.last(), first)
		if results := c.last().Results(); len(results) != 2 || results[1].Text != "3" {
			t.Errorf("the results are %+v", results)
		}
	})
}

func TestWhatAResponseCannotHaveIsRefusedByName(t *testing.T) {
	c := &responsesClient{rig: newRig(t)}
	for members, want := range map[string]string{
		`"tools":[{"type":"file_search"}]`: "tools[0]: a tool of the type", `"tools":[{"type":"web_search"}]`: "/v1/messages",
		`"background":true`: "background:", `"conversation":"conv_1"`: "conversation:", `"prompt":{"id":"p"}`: "prompt:", `"instructions":[]`: "instructions:",
		`"max_output_tokens":0`: "max_output_tokens:", `"text":{"format":"json"}`: "text.format:", `"reasoning":{"effort":"hard"}`: "reasoning.effort:",
	} {
		c.try(`"input":"Hi.",%s`, members).want(t, 400, want)
	}
	for input, want := range map[string]string{
		`[]`: "input: must not be empty", `null`: "input:", `7`: "input: must be", `[7]`: "input[0]:", `[{"role":"robot"}]`: "role must be",
		`[{"role":"user","content":"Hi."},{"type":"computer_call"}]`:             "input[1], of type",
		`[{"role":"user","content":[{"type":"input_file","file_id":"file-1"}]}]`: "file_data",
	} {
		c.try(`"input":%s`, input).want(t, 400, want)
	}
}

func TestAConversationGoesOnFromItsPreviousResponse(t *testing.T) {
	eachResponsesForm(t, func(t *testing.T, c *responsesClient) {
		c.api.Add(tt.Text("Which order?")).Add(wrongThenRight...).Add(tt.Call("refund", refund30), tt.Call("refund", refund30), done, done)
		follow := func(previous gjson.Result, input string) gjson.Result {
			c.rig = c.another()
			return c.create(`%s,"thinking":{"type":"adaptive"},"previous_response_id":%s,"input":%s`, shopFunctions, previous.Get("id").Raw, input)
		}
		first := c.create(`%s,"input":"Refund my order."`, shopFunctions)
		lookup := follow(first, `"A."`)
		refund := follow(lookup, "["+outputFor(lookup, ownOrder)+"]")
		last := follow(refund, "["+refund.Get("output.0").Raw+","+outputFor(refund, "Refunded.")+"]") // with its call again, as Vercel's SDK sends it
		contains(t, c.last().Results()[0].Text, "Already refunded.")
		follow(last, `"Thanks."`)
		all := c.api.Requests()
		for i := 1; i < len(all); i++ {
			extends(t, all[i], all[i-1])
		}
		for _, row := range c.rows() {
			if row.Run != c.rows()[0].Run {
				t.Errorf("the conversation has the runs %s and %s", c.rows()[0].Run, row.Run)
			}
		}

		c.api.Add(done, done)
		unstored := c.create(`"store":false,"input":[{"role":"user","content":"Hi."},%s,{"role":"user","content":"So?"}]`, referencesTo(first))
		contains(t, string(c.last().Body), "Which order?")
		c.try(`"previous_response_id":%s,"input":"Hi."`, unstored.Get("id").Raw).want(t, 400, "previous_response_not_found")
		c.create(`"previous_response_id":%s,"input":"B."`, first.Get("id").Raw)
		contains(t, string(c.last().Body), "Which order?", "!Refunded.")
		c.key = c.newKey(store.Key{Name: "other"})
		c.try(`"previous_response_id":%s,"input":"Hi."`, first.Get("id").Raw).want(t, 400, "previous_response_not_found")
		c.try(`"input":[%s]`, referencesTo(first)).want(t, 400, "item_not_found")
	}, keepingEverything)
}

func TestWithoutAFullRecordTheErrorSaysWhatToSet(t *testing.T) {
	c := &responsesClient{rig: newRig(t)}
	c.api.Add(done)
	first := c.create(`"input":"Hi."`)
	c.try(`"previous_response_id":%s,"input":"Hi."`, first.Get("id").Raw).want(t, 400, "record: full")
	c.try(`"input":[%s]`, referencesTo(first)).want(t, 400, "record: full", "store: false")
}

func TestVercelsReferencesWorkThoughTheStoreCannotReadThem(t *testing.T) {
	eachResponsesForm(t, func(t *testing.T, c *responsesClient) {
		c.headers = []string{"User-Agent", "ai/7 ai-sdk-openai/4"}
		c.api.Add(tt.Text("A secret answer."), done)
		first := c.create(`"input":"A secret question."`)
		c.create(`"input":[{"role":"user","content":"Hi."},%s,{"role":"user","content":"So?"}]`, referencesTo(first))
		contains(t, string(c.last().Body), "A secret answer.")
		c.try(`"previous_response_id":%s,"input":"Hi."`, first.Get("id").Raw).want(t, 400, "record: full")

		records, err := c.store.Journal().Read(t.Context(), c.rows()[0].Run, "shop", 0)
		ok(t, err)
		kept, _ := json.Marshal(records)
		sealed, _ := base64.StdEncoding.DecodeString(gjson.GetBytes(kept, "#.turn.response.sealed|0").Str)
		contains(t, string(kept)+string(sealed)+c.logs.String(), "sealed", "!secret", "!"+strings.TrimPrefix(first.Get("id").Str, "resp_"))
	})
}

func TestAStreamThatFailsEndsInAnErrorAndItsTextCanBeNamed(t *testing.T) {
	c := &responsesClient{rig: newRig(t, keepingEverything), stream: true}
	c.api.Add(tt.Text("Half of an answer.").DeltaSize(4).Error(tt.After("content_block_delta", 1), 529, "Overloaded"), done)
	events := strings.Split(c.try(`"input":"Hi."`).want(t, 200).text, "data: ")
	last := gjson.Parse(events[len(events)-1])
	wantJSON(t, last, "[type,sequence_number,message,error.message]", fmt.Sprintf(`["error",%d,"Overloaded","Overloaded"]`, len(events)-2))
	c.create(`"input":[{"role":"user","content":"Hi."},{"id":%s},{"role":"user","content":"Go on."}]`, gjson.Get(events[len(events)-2], "item_id").Raw)
	contains(t, string(c.last().Body), `"Half"`)
}

func TestReferencesCannotMakeARequestOfAnySize(t *testing.T) {
	c := &responsesClient{rig: newRig(t, keepingEverything)}
	c.api.Add(tt.Text(strings.Repeat("word ", 4000)))
	reference := referencesTo(c.create(`"input":"Hi."`))
	c.try(`"input":[%s]`, strings.Repeat(reference+",", 2000)+reference).want(t, 413)
}
