//go:build unix

package process

import (
	"os/exec"
	"syscall"
)

// Isolate gives the program a session of its own. The terminal's Ctrl-C then cannot stop a write
// half way, and one signal reaches all that the program started.
func Isolate(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
}
