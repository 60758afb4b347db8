// Package mcptool makes tools of those that an MCP server offers, over stdio, streamable HTTP or SSE.
//
//	files, err := mcptool.Connect(ctx, mcptool.Server{Name: "files", Command: []string{"mcp-server-filesystem", "./docs"}})
//	defer files.Close()
//	agent, err := toolgate.NewAgent(toolgate.Config{Model: model, Tools: files.Tools()})
//
// They pass the same gate, contracts and guards as any other. If the server later changes a tool's
// definition, each call of that tool waits for approval.
//
// A tool that the server removes is refused. The first definitions are kept only as long as the
// [Client], so pin the server's version to guard against a change between two starts.
//
// Text, images and PDFs reach the model, and audio becomes a note. If a result has structured content,
// contracts read that. If the server exits, hangs, drops the connection, has an internal error or sends
// a message over 16 MiB, a write's outcome is unknown, and it is not sent again.
//
// [Server] has the settings, and [Merge] joins the tools of several servers. To serve tools, see
// package mcpserver.
package mcptool
