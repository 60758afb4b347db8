package spend

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

// DefaultBudget is the name that a budget with a day, month or total cap has if it is given none.
const DefaultBudget = "default"

// A Budget is a set of caps. A cap left at 0 is absent; a cap of [Nothing] allows no spending.
// In JSON an absent cap is left out, and 0 means Nothing.
type Budget struct {
	// Name makes the day, month and total caps common to all who use it with the same ledger.
	Name string
	// Per names a field of the run's context, such as "customer". Each of its values then has these caps,
	// and a balance, of its own; see [Budget.ValueOf]. A run that lacks the field can spend nothing.
	Per string

	Call  USD // for one model call or priced tool call
	Run   USD
	Day   USD // days and months are UTC
	Month USD
	Total USD

	ModelCalls int // in one run, leaving out those that the API refused
	ToolCalls  int // in one run, failed ones included

	// Allowance is held, on top of the bound, for each request whose cost has no bound: one with
	// server tools, MCP servers, or media by URL or file. Without it a cap refuses such a request.
	Allowance USD
}

// A Period is what a cap applies to.
type Period string

// The periods.
const (
	PerCall  Period = "call"
	PerRun   Period = "run"
	PerDay   Period = "day"
	PerMonth Period = "month"
	InTotal  Period = "total"
)

// Validate reports what is wrong with the budget.
func (b Budget) Validate() error {
	if len(b.Name) > 200 || !utf8.ValidString(b.Name) || strings.ContainsFunc(b.Name, unicode.IsControl) {
		return fmt.Errorf("the budget name %q must be at most 200 bytes of text with no control characters", b.Name)
	}
	if err := b.validatePer(); err != nil {
		return err
	}
	names := [...]string{"call", "run", "day", "month", "total", "model_calls", "tool_calls", "allowance"}
	for i, n := range [...]USD{b.Call, b.Run, b.Day, b.Month, b.Total, USD(b.ModelCalls), USD(b.ToolCalls), b.Allowance} {
		if n < Nothing {
			return fmt.Errorf("%s: %s must not be negative", describe(b.Name), names[i])
		}
	}
	return nil
}

// NeedsStore reports whether the budget has a cap that outlasts a run, and so needs a ledger
// that outlasts the process.
func (b Budget) NeedsStore() bool { return b.Day != 0 || b.Month != 0 || b.Total != 0 }

func (b Budget) capsMoney() bool { return b.Call != 0 || b.Run != 0 || b.NeedsStore() }
func (b Budget) capsRun() bool   { return b.Run != 0 || b.ModelCalls != 0 || b.ToolCalls != 0 }

// tighten returns b with the lower of each pair of caps.
func (b Budget) tighten(c Budget) Budget {
	return Budget{
		Name: b.Name,
		Call: lower(b.Call, c.Call), Run: lower(b.Run, c.Run),
		Day: lower(b.Day, c.Day), Month: lower(b.Month, c.Month), Total: lower(b.Total, c.Total),
		ModelCalls: lower(b.ModelCalls, c.ModelCalls), ToolCalls: lower(b.ToolCalls, c.ToolCalls),
		Allowance: max(b.Allowance, c.Allowance),
	}
}

func lower[T USD | int](a, b T) T { return min(cmp.Or(a, b), cmp.Or(b, a)) }

func describe(budget string) string {
	if budget == "" {
		return "the budget"
	}
	return fmt.Sprintf("budget %q", budget)
}

type budgetJSON struct {
	Name       string `json:"name,omitempty"`
	Per        string `json:"per,omitempty"`
	Call       *USD   `json:"call,omitempty"`
	Run        *USD   `json:"run,omitempty"`
	Day        *USD   `json:"day,omitempty"`
	Month      *USD   `json:"month,omitempty"`
	Total      *USD   `json:"total,omitempty"`
	ModelCalls *int   `json:"model_calls,omitempty"`
	ToolCalls  *int   `json:"tool_calls,omitempty"`
	Allowance  *USD   `json:"allowance,omitempty"`
}

// MarshalJSON leaves out the absent caps.
func (b Budget) MarshalJSON() ([]byte, error) {
	return json.Marshal(budgetJSON{
		b.Name, b.Per, optional(b.Call), optional(b.Run), optional(b.Day), optional(b.Month), optional(b.Total),
		optional(b.ModelCalls), optional(b.ToolCalls), optional(b.Allowance),
	})
}

// UnmarshalJSON refuses unknown members, since a misspelt cap would otherwise be no cap.
func (b *Budget) UnmarshalJSON(data []byte) error {
	var in budgetJSON
	if err := decodeStrictly(data, &in); err != nil {
		return fmt.Errorf("budget: %w", err)
	}
	b.Name, b.Per = in.Name, in.Per
	return errors.Join(
		state(&b.Call, in.Call, "call"), state(&b.Run, in.Run, "run"), state(&b.Day, in.Day, "day"),
		state(&b.Month, in.Month, "month"), state(&b.Total, in.Total, "total"),
		state(&b.ModelCalls, in.ModelCalls, "model_calls"), state(&b.ToolCalls, in.ToolCalls, "tool_calls"),
		state(&b.Allowance, in.Allowance, "allowance"), b.Validate(),
	)
}

func decodeStrictly(data []byte, into any) error {
	dec := json.NewDecoder(bytes.NewReader(data))
	dec.DisallowUnknownFields()
	return dec.Decode(into)
}

func state[T USD | int](field, value *T, name string) (err error) {
	*field, err = stated(value)
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}

// An Alert says that spending has reached 80% of a cap. It comes once for each cap and period.
type Alert struct {
	Budget string `json:"budget,omitempty"`
	Period Period `json:"period"`
	Cap    USD    `json:"cap_usd"`
	Spent  USD    `json:"spent_usd"`
}

func (a Alert) String() string {
	return fmt.Sprintf("%s has spent $%s of its %s cap of $%s", describe(a.Budget), a.Spent, a.Period, a.Cap)
}

func nearlySpent(spent, limit USD) bool { return limit > 0 && spent >= alertLevel(limit) }

func alertLevel(limit USD) USD { return limit - limit/5 }
