package responses_test

import (
	"encoding/json"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/toolgate/toolgate/internal/responses"
	"github.com/toolgate/toolgate/llm"
)

type emptyArchive struct{}

func (emptyArchive) Sealed(anchors []string) ([][]byte, error) {
	return make([][]byte, len(anchors)), nil
}

var sampleItems = []string{
	`{"role":"user","content":"Hi."}`, `{"role":"user","content":" "}`, `{"role":"developer","content":[{"type":"input_text","text":"Rule."}]}`,
	`{"type":"message","role":"assistant","content":[{"type":"output_text","text":"So."},{"type":"refusal","refusal":"No."}]}`, `{"role":"assistant"}`,
	`{"type":"function_call","call_id":"a","name":"f","arguments":"{}"}`, `{"type":"function_call","call_id":"b c","arguments":"{broken"}`,
	`{"type":"custom_tool_call","call_id":"a","name":"g","input":"text"}`, `{"type":"function_call_output","call_id":"a","output":"ok"}`,
	`{"type":"custom_tool_call_output","call_id":"b c","output":{"n":1}}`, `{"type":"function_call_output"}`,
	`{"type":"reasoning","summary":[]}`, `{"type":"item_reference","id":"rs_A"}`,
}

func TestItemsInAnyOrderMakeAValidConversation(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		items := []string{sampleItems[0]}
		for range random.IntN(9) {
			items = append(items, sampleItems[random.IntN(len(sampleItems))])
		}
		random.Shuffle(len(items), func(i, j int) { items[i], items[j] = items[j], items[i] })
		body := `{"model":"m","input":[` + strings.Join(items, ",") + `]}`
		r, err := responses.ParseRequest([]byte(body), emptyArchive{})
		if err != nil {
			t.Fatalf("%v: %s", err, body)
		}
		_, err = json.Marshal(r.Messages)
		valid := err == nil && len(r.Messages)%2 == 1
		for i, message := range r.Messages {
			valid = valid && len(message.Content) > 0 && (message.Role == llm.User) == (i%2 == 0)
			for j, use := range message.Content.ToolUses() {
				result, _ := r.Messages[i+1].Content[j].ToolResult()
				valid = valid && result.ID == use.ID
			}
		}
		if !valid {
			t.Fatalf("%s\nbecame %s", body, r.Messages)
		}

		damaged := []byte(body)
		damaged[random.IntN(len(damaged))] = `{}[]":,x`[random.IntN(8)]
		if _, err := responses.ParseRequest(damaged, emptyArchive{}); err == nil && !json.Valid(damaged) {
			t.Fatalf("it took %s", damaged)
		}
	}
}

func TestAStreamEndsInThePlainResponse(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for range 200 {
		r, err := responses.ParseRequest([]byte("{\"model\":\"m\",\"input\":\"Hi.\",\"reasoning\":{\r\"summary\":\n\"auto\"}}"), emptyArchive{})
		if err != nil {
			t.Fatal(err)
		}
		reply, stream := &llm.Reply{StopReason: llm.StopToolUse}, r.NewStream()
		var events []byte
		add := func(block llm.Block, pieces llm.Chunk) {
			events = stream.Append(stream.Append(events, pieces), llm.Chunk{Block: block})
			reply.Content = append(reply.Content, block)
		}
		for range random.IntN(3) {
			text := []string{"", "Hm."}[random.IntN(2)]
			add(llm.Block(`{"type":"thinking","signature":"s","thinking":"`+text+`"}`), llm.Chunk{Thinking: text})
		}
		if text := strings.Repeat("\"é\"\n", random.IntN(3)*300); text != "" {
			add(llm.Text(text), llm.Chunk{Text: text})
		}
		for range random.IntN(3) {
			add(llm.ToolUse{ID: "a", Name: "f", Input: []byte("{\n}")}.Block(), llm.Chunk{})
		}
		lines := strings.Split(strings.TrimSpace(string(stream.Finish(events, reply.StopReason, nil))), "\n")
		got := gjson.Get(strings.TrimPrefix(lines[len(lines)-1], "data: "), "response.output").Raw
		if want := gjson.GetBytes(r.Response(reply), "output").Raw; got != want || !gjson.Valid(got) {
			t.Fatalf("the stream has %s\nand not %s", got, want)
		}
	}
}
