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
package ape
