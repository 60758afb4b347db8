package process

import (
	"context"
	"os/exec"
	"strconv"
	"syscall"
)

// Isolate gives the program a process group of its own, which the console's Ctrl-C does not reach.
func Isolate(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{CreationFlags: syscall.CREATE_NEW_PROCESS_GROUP}
	cmd.Cancel = func() error {
		if exec.Command("taskkill", "/T", "/F", "/PID", strconv.Itoa(cmd.Process.Pid)).Run() == nil {
			return nil
		}
		return cmd.Process.Kill()
	}
}

// Wait is cmd.Wait. On Windows nothing enforces the deadline of ctx if this process dies first.
func Wait(_ context.Context, cmd *exec.Cmd) error { return cmd.Wait() }
