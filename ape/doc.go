// Package ape runs APE, a small typed language that declares tools and the rules for calling them.
//
// A task with steps is a tool: [Program.Tools] hands it to an agent, and [Program.Execute] runs it
// directly. A task without steps is a contract: [Program.Bind] attaches it to a tool of the same
// name, which then runs only when the contract's types and constraints hold. Constraints can read
// what the host knows and what happened earlier in the run.
//
// Programs are deterministic, do no I/O and always end. docs/ape.md specifies the language.
package ape
