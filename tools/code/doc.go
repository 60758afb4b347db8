// Package code runs Python and shell scripts that a model wrote, in a sandbox.
//
//	runCode, err := code.Tool(code.Config{WorkDir: "coding"}, toolgate.NeedsApproval())
//	agent, err := toolgate.NewAgent(toolgate.Config{Model: model, Tools: []toolgate.Tool{runCode}})
//
// The tool is a write, whose input is a [Block]. Give it to an agent of package chat as its Code, to
// run the fenced blocks of a conversation. A script that fails may have done part of its work, so the
// same script then needs approval. In a sandbox, that lasts only until another write has run, so the
// model can fix a file and try again.
//
// # Sandboxes
//
// A sandboxed script has no network and none of your environment. It may have 512 processes and files
// of 1 GiB, and what it writes to /tmp is discarded. Nothing limits the size of the work folder.
//
//   - [Bubblewrap] needs version 0.8 and user namespaces, on Linux for amd64, arm64 or riscv64. Scripts
//     read the programs and libraries in /usr. One that passes MaxMemory is killed, with exit code 137.
//     Memory that cannot be measured is refused: memfd_create, System V IPC, io_uring and anonymous
//     shared mappings. Processes can share memory through /dev/shm, as Python's multiprocessing does.
//   - [Docker] and [Podman] need an image with sh and timeout. Pull it first, or pulling counts against
//     the timeout. They have not been run against an engine.
//   - [Unconfined] has none of these limits but the timeout, and passes on only PATH.
//
// The work folder may not hold your home folder, a folder on PATH, a ReadOnly path, or a link on the
// way to one. Check your program's own files with [Reaches].
//
// # For maintainers
//
// A call saves its script in the work folder (script.go), starts it in the sandbox (sandbox.go) and
// waits for it (execute.go). The work folder is all that outlasts a script, so nothing that this
// program relies on may be reached through it (workdir.go). Under bubblewrap, usage.go and seccomp.go
// together limit memory.
package code
