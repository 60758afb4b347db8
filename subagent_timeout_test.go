package toolgate_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/guard"
	tt "github.com/toolgate/toolgate/toolgatetest"
)

func TestAnAgentTakesNoTimeout(t *testing.T) {
	clerk := newAgent(t, tt.New(t), toolgate.Config{})
	for want, tool := range map[string]toolgate.Tool{
		"an agent takes no timeout": clerk.AsTool("clerk", "", toolgate.Timeout(time.Second)),
		"<nil>":                     clerk.AsTool("clerk", ""),
	} {
		guarded, err := guard.Policy{Concurrency: &guard.Concurrency{Max: 1}}.Apply(tool)
		if err != nil {
			t.Fatal(err)
		}
		for _, tool := range []toolgate.Tool{tool, guarded} {
			if _, err := toolgate.NewGate(tool); !strings.Contains(fmt.Sprint(err), want) {
				t.Errorf("got %v, want %q", err, want)
			}
		}
	}
}
