package wire_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/toolgate/toolgate/internal/sse"
	"github.com/toolgate/toolgate/internal/testkit/wiretest"
	"github.com/toolgate/toolgate/internal/wire"
	"github.com/toolgate/toolgate/llm"
)

const (
	begin        = `{"type":"message_start","message":{"id":"m1","model":"m","content":[],"usage":{"input_tokens":10,"cache_read_input_tokens":2000,"output_tokens":1}}}`
	textBlock    = `{"type":"text","text":""}`
	callBlock    = `{"type":"tool_use","id":"t","name":"f","input":{}}`
	thinking     = `{"type":"thinking","thinking":"","signature":""}`
	messageDelta = `{"type":"message_delta","delta":{"stop_reason":"tool_use"},"usage":{"input_tokens":null,"cache_read_input_tokens":2000,"output_tokens":100}}`
	messageStop  = `{"type":"message_stop"}`
)

func open(i int, block string) string {
	return fmt.Sprintf(`{"type":"content_block_start","index":%d,"content_block":%s}`, i, block)
}

func delta(i int, kind, members string) string {
	return fmt.Sprintf(`{"type":"content_block_delta","index":%d,"delta":{"type":"%s_delta",%s}}`, i, kind, members)
}

func stop(i int) string           { return fmt.Sprintf(`{"type":"content_block_stop","index":%d}`, i) }
func text(escaped string) string  { return delta(0, "text", `"text":"`+escaped+`"`) }
func input(escaped string) string { return delta(0, "input_json", `"partial_json":"`+escaped+`"`) }

func whole(events ...string) []string {
	return slices.Concat([]string{begin}, events, []string{messageDelta, messageStop})
}

func assemble(events []string) (reply *llm.Reply, chunks []llm.Chunk, err error) {
	a := wire.Assembler{OnChunk: func(c llm.Chunk) { chunks = append(chunks, c) }}
	for _, event := range events {
		data := []byte(event)
		if err = a.Feed(sse.Event{Data: data}); err != nil {
			break
		}
		clear(data) // as a reader reuses its buffer
	}
	reply, incomplete := a.Reply()
	if err == nil {
		err = incomplete
	}
	return reply, chunks, err
}

func TestBlocks(t *testing.T) {
	call := func(input string) string {
		return llm.ToolUse{ID: "t", Name: "f", Input: json.RawMessage(input)}.Block().String()
	}
	signature := delta(0, "signature", `"signature":"s"`)
	for name, c := range map[string]struct {
		events []string
		want   string
	}{
		"no parameters":         {[]string{open(0, callBlock), input(""), stop(0)}, callBlock},
		"a big integer":         {[]string{open(0, callBlock), input(`{\"id\":90071992`), input("54740993}"), stop(0)}, call(`{"id":9007199254740993}`)},
		"cut input":             {[]string{open(0, callBlock), input(`{\"path\":\"a\",\"body\":\"he`), stop(0)}, call("{")},
		"unstopped and empty":   {[]string{open(0, callBlock), input("")}, call("{")},
		"unstopped but whole":   {[]string{open(0, callBlock), input(`{\"a\":1}`)}, call(`{"a":1}`)},
		"input given at once":   {[]string{open(0, call(`{"a":1}`)), input(""), stop(0)}, call(`{"a":1}`)},
		"hidden thinking":       {[]string{open(0, thinking), signature, stop(0)}, `{"type":"thinking","thinking":"","signature":"s"}`},
		"unsigned thinking":     {[]string{open(0, thinking), delta(0, "thinking", `"thinking":"hm"`), stop(0)}, ""},
		"a split pair":          {[]string{open(0, textBlock), text(`a\ud83d`), text(""), text(`\ude00\\ud83d`), text(`\uD83D`), stop(0)}, llm.Text("a😀\\ud83d\ufffd").String()},
		"unknown members":       {[]string{open(0, `{"type":"text","x":[1],"text":"a"}`), `{"type":"new"}`, delta(0, "new", `"n":1`), text("b"), stop(0)}, `{"type":"text","x":[1],"text":"ab"}`},
		"citations":             {[]string{open(0, textBlock), delta(0, "citations", `"citation":{"n":1}`), delta(0, "citations", `"citation":{"n":2}`), stop(0)}, `{"type":"text","text":"","citations":[{"n":1},{"n":2}]}`},
		"compaction":            {[]string{open(0, `{"type":"compaction","content":null}`), delta(0, "compaction", `"content":"sum","encrypted_content":"e"`), stop(0)}, `{"type":"compaction","content":"sum","encrypted_content":"e"}`},
		"interleaved with stop": {[]string{open(0, textBlock), open(1, callBlock), stop(1), text("a"), stop(0)}, llm.Text("a").String() + "," + callBlock},
	} {
		reply, chunks, err := assemble(whole(c.events...))
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		if got := string(llm.AppendArray(nil, reply.Content)); got != "["+c.want+"]" {
			t.Errorf("%s: got %s, want [%s]", name, got, c.want)
		}
		checkChunks(t, reply, chunks)
	}
}

func checkChunks(t *testing.T, reply *llm.Reply, chunks []llm.Chunk) {
	t.Helper()
	i := 0
	for _, c := range chunks {
		if c.Block != nil {
			if i >= len(reply.Content) || c.Block.String() != reply.Content[i].String() {
				t.Fatalf("the block %s is not block %d of %s", c.Block, i, reply.Content)
			}
			i++
		}
	}
}

func TestUsage(t *testing.T) {
	reply, _, _ := assemble(whole(open(0, `{"type":"fallback","to":{"model":"other"}}`), stop(0)))
	if want := (llm.Tokens{Input: 10, CacheRead: 2000, Output: 100}); reply.Usage.Tokens != want || reply.Model != "other" {
		t.Errorf("got %+v from %s, want %+v from other", reply.Usage, reply.Model, want)
	}
	for _, usage := range []string{`{}`, `{"input_tokens":5}`, `{"output_tokens":-1}`, `{"output_tokens":1.5}`} {
		reply, _, _ = assemble([]string{begin, `{"type":"message_delta","delta":{"stop_reason":"end_turn"},"usage":` + usage + `}`, messageStop})
		if reply.Usage != nil {
			t.Errorf("%s passed for final usage: %+v", usage, reply.Usage)
		}
	}
}

func TestABlockThatTheAPICallsIncompleteIsLeftOut(t *testing.T) {
	reply, chunks, err := assemble(whole(open(0, `{"type":"tool_use","id":"a","name":"f","input":{}}`),
		`{"type":"content_block_stop","index":0,"incomplete":true}`, open(0, `{"type":"text","text":"Again."}`), stop(0)))
	if err != nil || len(reply.Content) != 1 || reply.Content.Text() != "Again." {
		t.Fatalf("got %v, %v", reply, err)
	}
	checkChunks(t, reply, chunks)
}

func TestBrokenStreamsFail(t *testing.T) {
	for _, events := range [][]string{
		nil, {begin}, {begin, messageDelta}, {begin, messageStop}, {messageDelta, messageStop}, whole(begin), whole(text("a")),
		whole(open(1, textBlock)), whole(open(0, callBlock), text("a")), whole(open(0, textBlock), stop(0), text("a")), whole("{"),
	} {
		_, _, err := assemble(events)
		if e, ok := err.(*llm.Error); !ok || !e.Retryable || e.Unbilled {
			t.Errorf("%q: got %#v", events, err)
		}
	}
}

func TestOversizedInputIsNotHeld(t *testing.T) {
	var a wire.Assembler
	feed := func(event []byte) {
		if err := a.Feed(sse.Event{Data: event}); err != nil {
			t.Fatal(err)
		}
	}
	// What fits under the limit is whole JSON, and must not be taken for the input.
	for _, event := range []string{begin, open(0, callBlock), input("{}")} {
		feed([]byte(event))
	}
	var before, after runtime.MemStats
	spaces := []byte(input(strings.Repeat(" ", 1<<16)))
	runtime.ReadMemStats(&before)
	for range 400 {
		feed(spaces)
	}
	runtime.GC()
	runtime.ReadMemStats(&after)
	if held := int64(after.HeapAlloc) - int64(before.HeapAlloc); held > llm.MaxInputBytes {
		t.Errorf("holding %d bytes", held)
	}
	feed([]byte(stop(0)))
	reply, _ := a.Reply()
	if fault, _ := llm.InputFault(reply.Content.ToolUses()[0].Input); fault != "the input is 26214402 bytes, over the limit of 4 MiB" {
		t.Errorf("got the fault %q", fault)
	}
}

// checkStream holds the fast path to the general parser, which a leading space forces.
func checkStream(t *testing.T, events []string) {
	var spaced []string
	for _, event := range events {
		if event != "" {
			spaced = append(spaced, " "+event)
		}
	}
	reply, chunks, err := assemble(events)
	wantReply, wantChunks, wantErr := assemble(spaced)
	if !reflect.DeepEqual(reply, wantReply) || !reflect.DeepEqual(chunks, wantChunks) || (err == nil) != (wantErr == nil) {
		t.Fatalf("%q: the fast path gave %v, %v; the parser %v, %v", events, reply, err, wantReply, wantErr)
	}
	if reply == nil {
		return
	}
	checkChunks(t, reply, chunks)
	if _, err := json.Marshal(reply); err != nil {
		t.Fatalf("%q: %v", events, err)
	}
}

func TestFastPathAgreesWithTheParser(t *testing.T) {
	parts := []string{"a", "é", `\n`, `\"`, `\\`, `\`, `"`, `\ud83d`, `\ude00`, `\u12`, "34", "\xff", "\t", "}", " ", `","x":"`, `"}}`}
	random := rand.New(rand.NewPCG(5, 6))
	piece := func() (s string) {
		for range random.IntN(4) {
			s += parts[random.IntN(len(parts))]
		}
		return s
	}
	for range 3000 {
		checkStream(t, whole(open(0, textBlock), text(piece()), text(piece())+"  ", stop(0)))
		checkStream(t, whole(open(0, callBlock), input(`{\"a\":\"`+piece()), input(piece()+`\"}`), stop(0)))
	}
}

func FuzzAssembler(f *testing.F) {
	f.Add(strings.Join(whole(open(0, textBlock), text(`a\ud83d`), text(`\ude00`), delta(0, "citations", `"citation":{}`), stop(0)), "\n"))
	f.Add(strings.Join(whole(open(0, callBlock), input(`{\"a\":1}`), open(1, thinking), delta(1, "signature", `"signature":"s"`)), "\n"))
	f.Add(`{"content":[` + callBlock + `],"stop_reason":"tool_use","usage":{"iterations":[{"input_tokens":1}]}}`)
	f.Fuzz(func(t *testing.T, stream string) {
		checkStream(t, strings.Split(stream, "\n"))
		if reply, _ := wire.ParseReply([]byte(stream)); reply != nil {
			wiretest.Value(t, reply)
		}
		_, _ = wire.ParseRequest([]byte(stream))
		_ = wire.ParseError(500, nil, []byte(stream))
	})
}
