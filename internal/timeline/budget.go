package timeline

import (
	"strings"

	"github.com/toolgate/toolgate/internal/redact"
	"github.com/toolgate/toolgate/spend"
)

// BudgetName masks the value in a name such as "per:email=ann@example.com", if the policy covers it.
func BudgetName(policy redact.Policy, name string) string {
	if !spend.IsOfValue(name) {
		return name
	}
	prefix, value, _ := strings.Cut(name, "=")
	field := prefix[strings.LastIndex(prefix, ":")+1:]
	return prefix + "=" + policy.Field(field, value)
}
