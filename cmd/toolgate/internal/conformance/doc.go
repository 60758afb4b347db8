// Package conformance tests that every way into toolgate gives the same verdicts. It has no code of its own.
//
// One table of conversations is sent through each door of the real binary, under one config. The doors
// differ in one way only. Where toolgate runs the tools, a call sees the results of the calls before it
// in its turn. Where a client runs them, all the calls of a turn are judged before any has a result.
// "audit" predicts the first, and "audit --gateway" the second.
package conformance
