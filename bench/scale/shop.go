package main

import (
	"encoding/json"
	"fmt"
	"strings"
)

// shopRules has a rule of each kind. A refund of over 100 waits for a person.
const shopRules = `
trusted: get_order.email

entity Order: id: String, email: String, total: Decimal

task get_order:
    inputs: order_id: String
    outputs: order: Order

task refund:
    inputs: order_id: String, amount: Decimal, email: String
    constraints:
        - @lookup let o = last(r.output for r in results(get_order) if r.output.id == order_id) else "Call get_order first."
        - @total amount <= o.total else "At most {o.total} can be refunded."
        - @once is_empty(all_calls(refund, same: order_id)) else "Already refunded."
        - @large amount <= 100 else ask "Over $100."

rule on * except get_*:
    constraints: @address tainted() implies trusted(addresses(input)) else ask "Only an outsider named this address."
`

// A step is a call of the shop's, with its result.
type step struct{ id, tool, input, output string }

// shopStep returns a step of a run that looks up an order, refunds it, and goes on to the next.
func shopStep(run, i int) step {
	id, order := fmt.Sprintf("toolu_%012d%012d", run, i), fmt.Sprintf("A-%d-%d", run, i/2)
	email := fmt.Sprintf("buyer%d@shop%d.example", i/2, run)
	if i%2 == 1 {
		return step{id, "refund", encode(object{"order_id": order, "amount": 20, "email": email}), "Refunded."}
	}
	note := strings.Repeat("Left with a neighbour at number 12. ", 20) + "See https://parcels.example/" + order
	return step{id, "get_order", encode(object{"order_id": order}), encode(object{"id": order, "email": email, "total": 500, "note": note})}
}

// shopSteps returns the first steps of a run.
func shopSteps(run, n int) []step {
	steps := make([]step, n)
	for i := range steps {
		steps[i] = shopStep(run, i)
	}
	return steps
}

// largeRefund returns the second step of a run, with an amount that needs approval.
func largeRefund(run int) step {
	refund := shopStep(run, 1)
	refund.input = strings.Replace(refund.input, `"amount":20`, `"amount":250`, 1)
	return refund
}

func (t *trial) openShop(config string) {
	t.write("shop.ape", 1, func(int) string { return shopRules })
	t.config("model: claude-sonnet-5-6\ncontracts: [shop.ape]\n" + config)
}

type object = map[string]any

func encode(value any) string { return string(must(json.Marshal(value))) }

func (s step) claudeCall() object {
	return object{"type": "tool_use", "id": s.id, "name": s.tool, "input": json.RawMessage(s.input)}
}

func (s step) claudeResult() object {
	return object{"type": "tool_result", "tool_use_id": s.id, "content": s.output}
}

func (s step) responsesResult() object {
	return object{"type": "function_call_output", "call_id": s.id, "output": s.output}
}

func prompt(run int) object {
	return object{"role": "user", "content": fmt.Sprint("Refund my orders. Ticket ", run)}
}

func claudeMessages(run int, steps []step) []object {
	messages := []object{prompt(run)}
	for _, s := range steps {
		messages = append(messages, object{"role": "assistant", "content": []object{s.claudeCall()}}, object{"role": "user", "content": []object{s.claudeResult()}})
	}
	return messages
}

func responsesItems(run int, steps []step) []object {
	items := []object{prompt(run)}
	for _, s := range steps {
		items = append(items, object{"type": "function_call", "call_id": s.id, "name": s.tool, "arguments": s.input}, s.responsesResult())
	}
	return items
}
