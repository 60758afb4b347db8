package toolname_test

import (
	"strings"
	"testing"

	"github.com/toolgate/toolgate/internal/toolname"
)

func TestSelects(t *testing.T) {
	for _, c := range []struct{ on, except, selected, others string }{
		{"refund", "", "refund Refund mcp__shop__refund MCP__a--b__REFUND mcp__a__b__refund", "refunds prerefund shop__refund mcp__refund mcp__refund__get"},
		{"send_*", "", "send_ Send-Mail mcp__mail__send_mail send_a/b", "send resend_mail mcp__send_it__list"},
		{"*mail*", "", "mail get_mails", "mcp__gmail__list"},
		{"a*a*a", "", "aaa a_a_a", "a aa aab"},
		{"mcp__shop__*", "", "mcp__shop__refund mcp__Shop__get", "refund mcp__shops__refund"},
		{"*", "get_* refund", "delete forget_it mcp__get_it__delete mcp__a__force__refund", "get_order Get-Order mcp__shop__refund"},
	} {
		on, except := strings.Fields(c.on), strings.Fields(c.except)
		for want, tools := range map[bool]string{true: c.selected, false: c.others} {
			for tool := range strings.FieldsSeq(tools) {
				if toolname.Selects(on, except, tool) != want {
					t.Errorf("on %q except %q: selecting %s is not %v", on, except, tool, want)
				}
			}
		}
	}
}
