package spend_test

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"

	"github.com/toolgate/toolgate/spend"
)

func TestEachValueOfAFieldHasItsOwnCap(t *testing.T) {
	meter, budget := spend.NewMeter(nil, nil), spend.Budget{Per: "customer", Total: spend.Dollar}
	charge := func(customer any) error {
		account, err := meter.Open(t.Context(), spend.Scope{Budgets: []spend.Budget{budget}, Context: map[string]any{"customer": customer}})
		if err != nil {
			return err
		}
		hold, err := account.Nested(budget).HoldTool(t.Context(), "search", spend.Dollar)
		return errors.Join(err, hold.Charge(t.Context()))
	}
	long := strings.Repeat("x", 300)
	for _, spellings := range [][2]any{{"c-1", json.RawMessage(`"c-1"`)}, {17, "17"}, {json.Number("18"), 18}, {long, long}, {long + "y", long + "y"}, {"a\nb", "a\nb"}} {
		if err := charge(spellings[0]); err != nil {
			t.Errorf("the first call of %v: %v", spellings[0], err)
		}
		if err := charge(spellings[1]); !errors.Is(err, spend.ErrBudget) {
			t.Errorf("the second call of %v: %v", spellings[1], err)
		}
	}
	for _, none := range []any{nil, ""} {
		if err := charge(none); !errors.Is(err, spend.ErrBudget) {
			t.Errorf("a call of the customer %#v: %v", none, err)
		}
	}
}
