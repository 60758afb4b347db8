// Package ape runs APE, a small typed language that declares tools and the rules for calling them.
//
// A task without steps is a contract. [Program.Bind] attaches it to the tool of the same name, which
// then runs only when the contract's types and constraints hold:
//
//	contracts, err := ape.Compile("refunds.ape", `
//	task refund:
//	    inputs: order: String, amount: Decimal
//	    constraints: @limit amount <= 100 else "At most 100 can be refunded."`)
//	tools, err := contracts.Bind(refund)
//	agent, err := toolgate.NewAgent(toolgate.Config{Model: model, Tools: tools})
//
// Constraints can also read what the host knows and what happened earlier in the run. [Load] reads
// files in place of text, and package toolgatetest checks rules without running a tool.
//
// A task with steps is a tool: [Program.Tools] hands it to an agent, and [Program.Execute] runs it
// directly.
//
// Programs are deterministic, do no I/O and always end. docs/ape.md specifies the language.
//
// # Finer points
//
//   - An early return or fail guards the later uses of a T?. One constraint does not guard the next.
//   - An index counts from the end only if it is written with a minus sign. One that turns out negative
//     is an error.
//   - "rate = 0.1" makes a Float; for money, write to_decimal(0.1). Decimal +, - and * fail past 100
//     digits.
//   - "x with {f: v}" copies an entity or a Dict. range excludes its end, count counts the elements
//     that are not false, and days_between gives a Decimal with its fraction.
//   - floor, ceil and round(x) give an Integer. round(x, places) and pow keep the type of x, and the
//     exponent is an Integer.
//   - A constraint with no message quotes itself and the inputs that it reads, but never an output, the
//     context or the history. Comments and steps are never sent to the model.
package ape
