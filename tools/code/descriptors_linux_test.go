package code_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/toolgate/toolgate/tools/code"
)

func TestAScriptInheritsNoOpenFile(t *testing.T) {
	b := newBox(t, code.Config{})
	path := filepath.Join(b.outside, "note")
	if err := os.WriteFile(path, []byte("kept"), 0o600); err != nil {
		t.Fatal(err)
	}
	fd, err := syscall.Open(path, syscall.O_RDONLY, 0) // not closed on exec, like one from a shell
	if err != nil {
		t.Fatal(err)
	}
	defer syscall.Close(fd)
	if got := b.run("python", fmt.Sprintf("import os; print(os.read(%d, 9))", fd)); !strings.Contains(got.Output, "Bad file descriptor") {
		t.Errorf("reading it gave %+v", got)
	}
}
