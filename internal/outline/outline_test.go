package outline_test

import (
	"testing"

	"github.com/toolgate/toolgate/internal/outline"
	"github.com/toolgate/toolgate/llm"
)

func TestOnlyWordsCallsAndResultsArePlain(t *testing.T) {
	const marker = `"cache_control":{"type":"ephemeral"}`
	for block, want := range map[string]outline.Outline{
		`{"citations":null,"text":"\"source\":{}","type":"text"}`:                                  {Plain: true},
		`{"type":"tool_use","id":"a","name":"b","input":{"source":{},` + marker + `}}`:             {Plain: true},
		`{"type":"tool_use","id":"a","name":"b","input":{},"caller":{"type":"direct"}}`:            {Plain: true},
		`{ "type": "tool_result", "content": [ {"type": "text", "text": "a"} ], "is_error": true}`: {Plain: true},
		`{"type":"text","text":"a","cache_control":null}`:                                          {Plain: true},

		`{"type":"text","text":"a",` + marker + `}`:                               {Marked: true},
		`{"type":"text","text":"a","cache\u005fcontrol":{}}`:                      {Marked: true},
		`{"type":"tool_result","content":[{"type":"text",` + marker + `}]}`:       {Marked: true},
		`{"type":"document","source":{"content":[{"text":"a",` + marker + `}]}}`:  {Marked: true},
		`{"type":"tool_result","content":[{"type":"image","source":{}}]}`:         {},
		`{"type":"tool_result","content":"a","content":[{"source":{}}]}`:          {},
		`{"type":"tool_result","content":[{"type":"tool_reference","name":"a"}]}`: {},
		`{"type":"tool_result","content":[{"content":[{"source":{}}]}]}`:          {},
		`{"type":"tool_result","content":[[{"source":{}}]]}`:                      {},
		`{"type":"tool_result","content":[{"input":{"file_id":"a"}}]}`:            {},
		`{"type":"text","type":"container_upload"}`:                               {},
		`{"type":"text","file_id":"a"}`:                                           {},
		`{"type":"text","citations":{"enabled":true}}`:                            {},
		`{"type":"text","text":"a","member_of_next_year":1}`:                      {},
	} {
		if got := outline.Of(llm.Block(block)); got.Plain != want.Plain || got.Marked != want.Marked {
			t.Errorf("%s: got %+v", block, got)
		}
	}
}

func TestAChecksumCoversAllButMarkersAndOrder(t *testing.T) {
	sum := func(block string) uint32 { return outline.Of(llm.Block(block)).Checksum }
	const result = `{"type":"tool_result","content":[{"type":"text","text":"a"},{"type":"text","text":"b"}]}`
	for block, same := range map[string]bool{
		`{"content": [{"text": "a", "type": "text"}, {"type":"text","text":"b","cache_control":{}}], "type": "tool_result"}`: true,
		`{"type":"tool_result","content":[{"type":"text","text":"b"},{"type":"text","text":"a"}]}`:                           false,
		`{"type":"tool_result","content":[{"type":"text","text":"a"},{"type":"text","text":"c"}]}`:                           false,
		`{"type":"tool_result","content":[{"type":"text","text":"a"}]}`:                                                      false,
	} {
		if (sum(block) == sum(result)) != same {
			t.Errorf("%s: the same checksum should be %t", block, same)
		}
	}
	if outline.OfText([]byte(`"a"`)) != outline.Of(llm.Text("a")) {
		t.Error("a string and its text block differ")
	}
}
