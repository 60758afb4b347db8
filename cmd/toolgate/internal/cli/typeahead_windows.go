package cli

import (
	"os"

	"golang.org/x/sys/windows"
)

// flushTerminal discards what has been typed and not yet read.
func flushTerminal(terminal *os.File) error {
	return windows.FlushConsoleInputBuffer(windows.Handle(terminal.Fd()))
}
