// Package mcpserver serves tools over MCP, through the gate, so that any MCP host gains their
// contracts, guards and journal.
//
// One connection is one run, unless the client names a run, whose history then outlasts it.
// If the result of a write does not reach its client, the same call from the same owner gets that
// result and does not run again, on any connection and after a restart.
//
//	server, err := mcpserver.New(mcpserver.Config{Tools: tools, Store: db})
//	defer server.Close()
//	err = server.Serve(ctx, os.Stdin, os.Stdout, "")
//
// [Server.Handler] serves HTTP in place of stdio, and "toolgate mcp" serves the tools of a config. To
// use another server's tools, see package mcptool.
//
// # Repeated writes
//
// A host's model often sends a write again after an interruption. For ten minutes, the server knows the
// same tool and input from the same owner. Over stdio there is no owner, so the context must be the
// same.
//
//   - If the first call is still running, the repeat waits for it.
//   - If the server was killed during it, the repeat is told that the outcome is unknown, and does not
//     run.
//   - If the host was told that it failed, and it may have taken effect, the repeat needs approval.
//   - If the host was told that it succeeded or did not run, the repeat is a new call.
//
// An idempotent call that was interrupted runs again, with its idempotency key.
package mcpserver
