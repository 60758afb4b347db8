//go:build unix

package process

import (
	"context"
	"fmt"
	"io"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"time"
)

// Wait is cmd.Wait for a program that was isolated and started. If this process dies first, the
// program is still killed at the deadline of ctx, so that it cannot run on beside a resumed run.
func Wait(ctx context.Context, cmd *exec.Cmd) error {
	if deadline, ok := ctx.Deadline(); ok {
		programs.add(cmd.Process.Pid, deadline)
		defer programs.remove(cmd.Process.Pid)
	}
	return cmd.Wait()
}

// A watchdog is a shell that outlives this process. It is sent a line with all the running
// programs whenever they change. When its input ends, this process has gone, and it kills each
// process group of the last line at its deadline. Where there is no /bin/sh, there is no watchdog.
type watchdog struct {
	mu        sync.Mutex
	deadlines map[int]time.Time // by process group
	input     io.Writer         // nil until the shell has started
}

var programs = watchdog{deadlines: map[int]time.Time{}}

// watchdogScript polls each group, so that it lets go of one that has ended before another
// process can be given its id.
const watchdogScript = `
while read -r line; do running=$line; done
for entry in $running; do
	group=-${entry%:*}
	while kill -s 0 -- "$group"; do
		if [ "$(date +%s)" -ge "${entry#*:}" ]; then kill -s KILL -- "$group"; break; fi
		sleep 0.2 || sleep 1
	done &
done`

func (w *watchdog) add(group int, deadline time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.deadlines[group] = deadline
	w.send()
}

func (w *watchdog) remove(group int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	delete(w.deadlines, group)
	w.send()
}

func (w *watchdog) send() {
	if w.input == nil {
		w.input = startWatchdog()
	}
	var line strings.Builder
	for group, deadline := range w.deadlines {
		fmt.Fprintf(&line, "%d:%d ", group, deadline.Unix()+1)
	}
	_, err := fmt.Fprintln(w.input, line.String())
	if err != nil { // somebody has killed it; the next change starts another
		w.input = nil
	}
}

func startWatchdog() io.Writer {
	cmd := exec.Command("/bin/sh", "-c", watchdogScript, "toolgate-watchdog")
	cmd.Dir, cmd.Env = "/", []string{"PATH=/usr/bin:/bin"}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true} // the terminal's signals must not reach it
	input, err := cmd.StdinPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return io.Discard
	}
	go cmd.Wait()
	return input
}
