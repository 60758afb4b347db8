package code_test

import (
	"encoding/json"
	"errors"
	"testing"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/llm"
	"github.com/toolgate/toolgate/tools/code"
)

func TestAScriptThatFailedIsNotRepeatedWithoutApproval(t *testing.T) {
	for name, sandbox := range map[string]code.Sandbox{"sandboxed": "", "unconfined": code.Unconfined} {
		t.Run(name, func(t *testing.T) {
			const script = "echo paid >>ledger; exit 1"
			b := newBox(t, code.Config{Sandbox: sandbox})
			input, _ := json.Marshal(code.Block{Language: "sh", Code: script})
			repeatWaits := func() bool {
				_, err := b.session.Call(t.Context(), llm.ToolUse{Name: code.Name, Input: input})
				return errors.Is(err, toolgate.ErrApproval)
			}
			b.call("sh", script)
			if !repeatWaits() {
				t.Error("it ran again")
			}
			b.call("sh", "rm ledger")
			if waits := repeatWaits(); waits != (sandbox == code.Unconfined) {
				t.Errorf("after another script, waiting is %v", waits)
			}
		})
	}
}
