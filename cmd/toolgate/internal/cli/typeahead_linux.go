package cli

import (
	"os"

	"golang.org/x/sys/unix"
)

// flushTerminal discards what has been typed and not yet read.
func flushTerminal(terminal *os.File) error {
	return unix.IoctlSetInt(int(terminal.Fd()), unix.TCFLSH, unix.TCIFLUSH)
}
