package spend

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"strings"
)

// A budget with a Per stands for many named budgets, one for each value of that field. So the ledger
// needs to know nothing of contexts: a value's spending is that of its budget.

const (
	longestPerName  = 60
	longestPerField = 60
)

func (b Budget) validatePer() error {
	if b.Per == "" {
		return nil
	}
	if len(b.Name) > longestPerName || len(b.Per) > longestPerField || strings.ContainsAny(b.Per, "=:. ") {
		return fmt.Errorf("%s: per must be the name of a field of the context, such as customer; that and the budget's name can each have 60 bytes", describe(b.Name))
	}
	return Budget{Name: b.Per}.Validate()
}

// valuePrefix is how the names of the values' budgets begin.
func (b Budget) valuePrefix() string { return cmp.Or(b.Name, "per") + ":" + b.Per + "=" }

// ValueOf returns the value of b.Per that a named budget is for, such as "c-17" for "per:customer=c-17".
// If b has a Name, that stands in place of "per". A value that is too long for a name, or has
// control characters, is known by a digest.
func (b Budget) ValueOf(name string) (value string, ok bool) {
	if b.Per == "" {
		return "", false
	}
	return strings.CutPrefix(name, b.valuePrefix())
}

// NameIn returns the name of the budget that b stands for in a context, if b has a Per and the context a value of it.
func (b Budget) NameIn(context map[string]any) (name string, ok bool) {
	own, err := b.forValueIn(context)
	return own.Name, b.Per != "" && err == nil
}

// forValueIn returns the named budget of the context's value. It returns b if there is no Per, or an error.
func (b Budget) forValueIn(context map[string]any) (Budget, error) {
	if err := b.validatePer(); b.Per == "" || err != nil {
		return b, err
	}
	encoded, err := json.Marshal(context[b.Per])
	text := string(encoded)
	if strings.HasPrefix(text, `"`) {
		err = json.Unmarshal(encoded, &text)
	}
	if err != nil || text == "" || string(encoded) == "null" {
		return b, fmt.Errorf("%w: %s is for each %s, and the context has none", ErrBudget, describe(b.Name), b.Per)
	}
	own := b
	own.Name, own.Per = b.valuePrefix()+text, ""
	if (Budget{Name: own.Name}).Validate() != nil {
		own.Name = fmt.Sprintf("%ssha256:%x", b.valuePrefix(), sha256.Sum256([]byte(text)))
	}
	return own, nil
}

// IsOfValue reports whether a budget's name is of the form that [Budget.ValueOf] reads.
func IsOfValue(name string) bool {
	beforeValue, _, hasValue := strings.Cut(name, "=")
	return hasValue && strings.Contains(beforeValue, ":")
}
