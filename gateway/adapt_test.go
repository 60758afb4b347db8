package gateway_test

import (
	"io"
	"net/http"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/toolgate/toolgate/gateway"
	tt "github.com/toolgate/toolgate/toolgatetest"
)

// retired returns a chat that names a retired model, for which another answers.
func retired(t *testing.T, s style, model string) *chat {
	c := newRig(t, func(c *gateway.Config) { c.Aliases = map[string]string{"claude-3-*": model} }).chat(s)
	c.fields = map[string]string{"model": `"claude-3-7-sonnet-20250219"`}
	return c
}

func (c *chat) force(tool string) {
	switch {
	case c.legacy:
		c.fields["function_call"] = `{"name":` + quoted(tool) + `}`
	case c.openAI:
		c.fields["tool_choice"] = `{"type":"function","function":{"name":` + quoted(tool) + `}}`
	default:
		c.fields["tool_choice"] = `{"type":"tool","name":` + quoted(tool) + `}`
	}
}

func TestAForcedCallIsEnforcedAndLaterRequestsKeepTheirCache(t *testing.T) {
	eachStyle(t, func(t *testing.T, s style) {
		c := retired(t, s, tt.ModelName)
		c.force("get_order")
		c.api.Add(tt.Text("No call."), tt.Call("refund", refund30), tt.Call("get_order", orderA), done)
		c.next()
		forced := c.last()
		contains(t, string(forced.Body), "calling the tool get_order")
		delete(c.fields, "tool_choice")
		delete(c.fields, "function_call")
		c.answer(ownOrder).next()
		extends(t, c.last(), forced)
	})
}

func TestAnAliasChangesOnlyWhatItsModelRefuses(t *testing.T) {
	const budget, off = `{"type":"enabled","budget_tokens":1024}`, `{"type":"disabled"}`
	for _, row := range []struct{ model, thinking, want string }{
		{"claude-sonnet-5-6", budget, `["adaptive","auto"]`},
		{"claude-sonnet-5-6", off, `["adaptive","auto"]`},
		{"claude-fable-5", off, `["adaptive","tool"]`},
		{"claude-opus-5", off, `["disabled","tool"]`},
		{"claude-opus-4-7", budget, `["adaptive","tool"]`},
		{"claude-sonnet-4-6", budget, `["enabled","auto"]`},
		{"claude-haiku-4-5", off, `["disabled","tool"]`},
	} {
		for _, s := range []style{plainClaude, {openAI: true}} {
			c := retired(t, s, row.model)
			c.fields["thinking"] = row.thinking
			c.force("get_order")
			c.api.Add(tt.Call("get_order", orderA))
			c.next().want(t, 200, row.model)
			if got := gjson.GetBytes(c.last().Body, "[thinking.type,tool_choice.type]").Raw; got != row.want {
				t.Errorf("%s was sent %s for %s, want %s", row.model, got, row.thinking, row.want)
			}
		}
	}
}

func TestWithoutAnAliasAForcedChoiceIsTheAPIsToJudge(t *testing.T) {
	r := newRig(t, behind(t, func(w http.ResponseWriter, req *http.Request) {
		sent, _ := io.ReadAll(req.Body)
		http.Error(w, `{"error":{"message":"refused"},"sent":`+string(sent)+`}`, 400)
	}))
	c := r.chat(plainClaude)
	c.force("get_order")
	c.try().want(t, 400, `"tool_choice":{"type":"tool"`)
}

func TestAForcedCallIsNotAskedForWhereTheAPITakesNoWords(t *testing.T) {
	const search = `{"type":"server_tool_use","id":"srvtoolu_1","name":"web_search","input":{"query":"A"}}`
	for name, ending := range map[string][]string{
		"a system message": {`{"role":"system","content":"Be brief."}`},
		"a paused turn":    {`{"role":"assistant","content":[` + search + `]}`},
		"results, with a server tool pending": {
			`{"role":"assistant","content":[` + search + `,{"type":"tool_use","id":"theirs","name":"get_order","input":{"id":"A"}}]}`,
			`{"role":"user","content":[{"type":"tool_result","tool_use_id":"theirs","content":` + quoted(ownOrder) + `}]}`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := retired(t, plainClaude, tt.ModelName)
			c.force("get_order")
			c.messages = append(c.messages, ending...)
			c.api.Add(tt.Call("get_order", orderA))
			c.next().want(t, 200, "tool_use")
		})
	}
}
