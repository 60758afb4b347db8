//go:build unix

package code_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/llm"
	"github.com/toolgate/toolgate/tools/code"
)

func Example() {
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "coding")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)

	// This script is our own. For those of a model, leave Sandbox unset, which means bubblewrap.
	runCode, err := code.Tool(code.Config{WorkDir: dir, Sandbox: code.Unconfined})
	if err != nil {
		log.Fatal(err)
	}
	gate, err := toolgate.NewGate(runCode)
	if err != nil {
		log.Fatal(err)
	}
	session, err := gate.Open(ctx, nil)
	if err != nil {
		log.Fatal(err)
	}
	defer session.Close(ctx)
	result, err := session.Call(ctx, llm.ToolUse{Name: "run_code", Input: []byte(`{"language":"sh","code":"expr 1 + 2"}`)})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(result.Text())
	// Output:
	// exitcode: 0 (execution succeeded)
	// Code output: 3
}
