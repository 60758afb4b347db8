package responses

import (
	"strconv"
	"time"

	"github.com/toolgate/toolgate/internal/wire/rawjson"
	"github.com/toolgate/toolgate/llm"
)

// A response's output is at most one item of reasoning, at most one message, and then the calls.

const reasoningPrefix = "rs_"

func responseID(secret string) string { return "resp_" + secret }

func (r *Request) reasoningID() string { return reasoningPrefix + r.secret }

func (r *Request) messageID() string { return "msg_" + r.secret }

// The statuses of a response and of an item.
const (
	inProgress = "in_progress"
	completed  = "completed"
	incomplete = "incomplete"
)

// Response returns a reply as the body of a response. It has the calls only of a reply that stopped in
// order to make them.
func (r *Request) Response(reply *llm.Reply) []byte {
	var calls []llm.ToolUse
	if reply.StopReason == llm.StopToolUse {
		calls = reply.Content.ToolUses()
	}
	var thought reasoning
	for _, block := range reply.Content {
		if block.IsThinking() {
			thought.addText(r, rawjson.Value(block).Get("thinking").Text())
			thought.addBlock(r, block)
		}
	}
	b := r.newResponse()
	if thought.exists {
		b = r.appendReasoning(b, &thought)
	}
	b = r.appendItems(b, r.ShownText(reply.Content), calls)
	return r.appendTail(b, reply.StopReason, reply.Usage)
}

// echoed are the members that a response repeats from its request, with their defaults.
var echoed = [][2]string{
	{"instructions", "null"}, {"max_output_tokens", "null"}, {"metadata", "{}"}, {"parallel_tool_calls", "true"},
	{"previous_response_id", "null"}, {"reasoning", "null"}, {"temperature", "null"}, {"text", `{"format":{"type":"text"}}`},
	{"tool_choice", `"auto"`}, {"tools", "[]"}, {"top_p", "null"},
}

// newResponse returns a response up to its first item, on one line and with room for a short answer.
func (r *Request) newResponse() []byte {
	b := make([]byte, 0, 1536+len(r.members["tools"])+len(r.members["instructions"]))
	b = rawjson.Int(rawjson.Quote(b, `{"id":`, responseID(r.secret)), `,"object":"response","created_at":`, time.Now().Unix())
	b = rawjson.Quote(b, `,"model":`, r.Model)
	for _, member := range echoed {
		b = append(append(append(b, `,"`...), member[0]...), `":`...)
		if value := r.members[member[0]]; value != nil {
			b = append(b, value...)
		} else {
			b = append(b, member[1]...)
		}
	}
	for i, c := range b { // JSON has a line break only as white space
		if c == '\n' || c == '\r' {
			b[i] = ' '
		}
	}
	return append(b, `,"error":null,"output":[`...)
}

// statusOf also returns why a response is incomplete.
func statusOf(stop llm.StopReason) (status, reason string) {
	switch stop {
	case llm.StopMaxTokens, llm.StopServerTimeout, llm.StopContextFull:
		return incomplete, "max_output_tokens"
	case llm.StopRefusal:
		return incomplete, "content_filter"
	}
	return completed, ""
}

// appendTail writes a response from its last item on.
func (r *Request) appendTail(b []byte, stop llm.StopReason, u *llm.Usage) []byte {
	status, reason := statusOf(stop)
	b = rawjson.Quote(b, `],"status":`, status)
	if reason == "" {
		b = append(b, `,"incomplete_details":null`...)
	} else {
		b = append(rawjson.Quote(b, `,"incomplete_details":{"reason":`, reason), '}')
	}
	if u == nil {
		u = &llm.Usage{}
	}
	b = rawjson.Int(rawjson.Int(b, `,"usage":{"input_tokens":`, u.Prompt()), `,"input_tokens_details":{"cached_tokens":`, u.CacheRead)
	b = rawjson.Int(rawjson.Int(b, `},"output_tokens":`, u.Output), `,"output_tokens_details":{"reasoning_tokens":`, u.OutputDetails.Thinking)
	b = rawjson.Int(b, `},"total_tokens":`, u.Prompt()+u.Output)
	if r.Totals != nil {
		b = append(append(b, `,"toolgate":`...), r.Totals...)
	}
	return append(b, "}}"...)
}

// separate adds the comma before an array's next element, if one is needed.
func separate(b []byte) []byte {
	if len(b) > 0 && b[len(b)-1] == '}' {
		return append(b, ',')
	}
	return b
}

// appendItems continues an array with the message and the calls. An answer with neither gets an empty
// message, since a framework that finds no item asks again.
func (r *Request) appendItems(b []byte, text string, calls []llm.ToolUse) []byte {
	if text != "" || len(calls) == 0 {
		b = r.appendMessage(separate(b), completed, text)
	}
	for i, use := range calls {
		b = r.callOf(i, use).append(separate(b), completed)
	}
	return b
}

func appendTextPart(b []byte, text string) []byte {
	return append(rawjson.Quote(b, `{"type":"output_text","text":`, text), `,"annotations":[],"logprobs":[]}`...)
}

// appendMessage leaves out the text of a message that is in progress.
func (r *Request) appendMessage(b []byte, status, text string) []byte {
	b = rawjson.Quote(rawjson.Quote(b, `{"type":"message","id":`, r.messageID()), `,"status":`, status)
	b = append(b, `,"role":"assistant","content":[`...)
	if status != inProgress {
		b = appendTextPart(b, text)
	}
	return append(b, "]}"...)
}

// A call is a tool_use block as an item.
type call struct {
	kind, id, callID, name string
	inputMember, input     string
}

func (r *Request) callOf(index int, use llm.ToolUse) call {
	suffix := r.secret + "_" + strconv.Itoa(index)
	if text, isCustom := r.CustomInput(use); isCustom {
		return call{customCallItem, "ctc_" + suffix, use.ID, use.Name, "input", text}
	}
	if len(use.Input) == 0 {
		use.Input = []byte("{}")
	}
	return call{functionCallItem, "fc_" + suffix, use.ID, use.Name, "arguments", string(use.Input)}
}

// append leaves out the input of a call that is in progress.
func (c call) append(b []byte, status string) []byte {
	if status == inProgress {
		c.input = ""
	}
	b = rawjson.Quote(rawjson.Quote(rawjson.Quote(b, `{"type":`, c.kind), `,"id":`, c.id), `,"status":`, status)
	b = rawjson.Quote(rawjson.Quote(b, `,"call_id":`, c.callID), `,"name":`, c.name)
	return append(rawjson.Quote(b, `,"`+c.inputMember+`":`, c.input), '}')
}

// A reasoning is what the client is told of the model's thinking. It has text and a signature only if
// the client asks for them. Neither is read when it comes back.
type reasoning struct {
	exists    bool
	summary   []byte
	signature string
}

func (t *reasoning) addText(r *Request, text string) {
	if r.members.wantsSummary() {
		t.summary = append(t.summary, text...)
	}
}

func (t *reasoning) addBlock(r *Request, block llm.Block) {
	t.exists = true
	if r.members.includes("reasoning.encrypted_content") {
		t.signature = rawjson.Value(block).Get("signature").Text() + rawjson.Value(block).Get("data").Text()
	}
}

func appendSummaryPart(b, text []byte) []byte {
	return append(rawjson.Quote(b, `{"type":"summary_text","text":`, text), '}')
}

func (r *Request) appendReasoning(b []byte, t *reasoning) []byte {
	b = append(rawjson.Quote(b, `{"type":"reasoning","id":`, r.reasoningID()), `,"summary":[`...)
	if len(t.summary) > 0 {
		b = appendSummaryPart(b, t.summary)
	}
	b = append(b, ']')
	if t.signature != "" {
		b = rawjson.Quote(b, `,"encrypted_content":`, t.signature)
	}
	return append(b, '}')
}
