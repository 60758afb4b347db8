// Package ape_test times APE beside expr and cel-go on the same rules.
//
//	go test ./ape -bench . -benchtime 300ms
package ape_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"cel.dev/cel-go/cel"
	"github.com/expr-lang/expr"
	"github.com/expr-lang/expr/vm"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/ape"
)

type item struct {
	Price int `json:"price" expr:"price"`
	Count int `json:"count" expr:"count"`
}

type order struct {
	Amount  int     `json:"amount" expr:"amount"`
	Rate    float64 `json:"rate" expr:"rate"`
	Country string  `json:"country" expr:"country"`
	Status  string  `json:"status" expr:"status"`
	Items   []item  `json:"items" expr:"items"`
}

const declarations = `entity Item: price: Integer, count: Integer
task rule:
    inputs: amount: Integer, rate: Float, country: String, status: String, items: List<Item>
    constraints: `

var rules = []struct {
	name           string
	items          int
	ape, expr, cel string
}{
	{"bounds", 0, "amount > 0 and amount <= 500", "amount > 0 && amount <= 500", "amount > 0 && amount <= 500"},
	{"mixed", 0,
		`(country in ["DE", "FR", "NL"] or amount < 50) and status == "delivered" and rate * 1.2 + 3.0 < 100.0`,
		`(country in ["DE", "FR", "NL"] || amount < 50) && status == "delivered" && rate * 1.2 + 3.0 < 100.0`,
		`(country in ["DE", "FR", "NL"] || amount < 50) && status == "delivered" && rate * 1.2 + 3.0 < 100.0`},
	{"text", 0,
		`starts_with(status, "deliv") and matches(country, "^[A-Z]{2}$")`,
		`status startsWith "deliv" && country matches "^[A-Z]{2}$"`,
		`status.startsWith("deliv") && country.matches("^[A-Z]{2}$")`},
	{"list100", 100,
		"all(i.count > 0 and i.price * i.count <= amount for i in items)",
		"all(items, .count > 0 && .price * .count <= amount)",
		"items.all(i, i.count > 0 && i.price * i.count <= amount)"},
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func sample(items int) order {
	o := order{Amount: 420, Rate: 19.5, Country: "NL", Status: "delivered", Items: []item{}}
	for i := range items {
		o.Items = append(o.Items, item{i, 1 + i%3})
	}
	return o
}

func activation(o order) cel.Activation {
	items := make([]map[string]int, len(o.Items))
	for i, it := range o.Items {
		items[i] = map[string]int{"price": it.Price, "count": it.Count}
	}
	return must(cel.NewActivation(map[string]any{"amount": o.Amount, "rate": o.Rate, "country": o.Country, "status": o.Status, "items": items}))
}

func timeRule(b *testing.B, name string, holds func() bool) {
	b.Run(name, func(b *testing.B) {
		b.ReportAllocs()
		for b.Loop() {
			if !holds() {
				b.Fatal("the rule does not hold")
			}
		}
	})
}

// Each engine gets a compiled, type-checked rule. Under "decoded" its input is ready; under "json"
// it starts from the bytes, as a tool call does. expr reuses its VM, which is its fastest form.
func BenchmarkRule(b *testing.B) {
	celEnv := must(cel.NewEnv(cel.Variable("amount", cel.IntType), cel.Variable("rate", cel.DoubleType), cel.Variable("country", cel.StringType),
		cel.Variable("status", cel.StringType), cel.Variable("items", cel.ListType(cel.MapType(cel.StringType, cel.IntType)))))
	for _, rule := range rules {
		o := sample(rule.items)
		data := must(json.Marshal(o))
		decode := func() (o order) { return *must(&o, json.Unmarshal(data, &o)) }

		task := must(must(ape.Compile("rule.ape", declarations+rule.ape)).Task("rule"))
		input := must(task.Parse(data))

		program, machine := must(expr.Compile(rule.expr, expr.Env(order{}), expr.AsBool())), &vm.VM{}
		var env any = o

		tree, issues := celEnv.Compile(rule.cel)
		limited := must(celEnv.Program(must(tree, issues.Err()), cel.CostLimit(1_000_000), cel.EvalOptions(cel.OptOptimize)))
		celHolds := func(vars cel.Activation) bool {
			v, _, err := limited.Eval(vars)
			return must(v, err).Value() == true
		}
		vars := activation(o)

		timeRule(b, "decoded/"+rule.name+"/ape", func() bool { return input.Check(ape.Env{}) == nil })
		timeRule(b, "decoded/"+rule.name+"/expr", func() bool { return must(machine.Run(program, env)) == true })
		timeRule(b, "decoded/"+rule.name+"/cel", func() bool { return celHolds(vars) })
		timeRule(b, "json/"+rule.name+"/ape", func() bool { return must(task.Parse(data)).Check(ape.Env{}) == nil })
		timeRule(b, "json/"+rule.name+"/expr", func() bool { return must(machine.Run(program, decode())) == true })
		timeRule(b, "json/"+rule.name+"/cel", func() bool { return celHolds(activation(decode())) })
	}
}

func BenchmarkCompile(b *testing.B) {
	shapes := []struct{ name, head, part string }{
		{"tasks", "", "task t%d:\n inputs: a: Integer, s: String\n constraints: 0 < a < 9, len(s) > 1\n steps: return a * 2\n"},
		{"steps", "task t:\n inputs: a: Integer?\n steps:\n", "  x%[1]d = 0\n  if a != null:\n   x%[1]d = a\n"},
		{"rules", "task t:\n inputs: a: Integer\n constraints:\n", "  - let x%[1]d = a + 1\n  - x%[1]d > 0\n"},
	}
	for _, shape := range shapes {
		for _, n := range []int{100, 1000, 10000} {
			var source strings.Builder
			source.WriteString(shape.head)
			for i := range n {
				fmt.Fprintf(&source, shape.part, i)
			}
			b.Run(fmt.Sprint(shape.name, "/", n), func(b *testing.B) {
				for b.Loop() {
					must(ape.Compile("f.ape", source.String()))
				}
			})
		}
	}
}

// A rule that reads every earlier call. Each is decoded once, on the first check that sees it.
func BenchmarkHistory(b *testing.B) {
	task := must(must(ape.Compile("f.ape", "task pay:\n inputs: id: String\n constraints: all(c.input.id != id for c in calls(pay))")).Task("pay"))
	input := must(task.Parse([]byte(`{"id":"new"}`)))
	for _, n := range []int{100, 1000, 10000} {
		var history toolgate.History
		for i := range n {
			history.Admit("pay", fmt.Appendf(nil, `{"id":"%d"}`, i))
		}
		timeRule(b, fmt.Sprint(n), func() bool { return input.Check(ape.Env{History: &history}) == nil })
	}
}
