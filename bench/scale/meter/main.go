// Command meter runs a program, and writes its CPU time in nanoseconds and its peak memory in KiB
// to a file. It is a small program apart because Linux counts a parent's peak towards its child's.
//
//	meter FILE PROGRAM [ARG...]
package main

import (
	"fmt"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
)

func main() {
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt)
	cmd := exec.Command(os.Args[2], os.Args[3:]...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	if err := cmd.Start(); err != nil {
		log.Fatal(err)
	}
	go func() { cmd.Process.Signal(<-signals) }()
	cmd.Wait() // its exit code is passed on below
	state := cmd.ProcessState
	usage := fmt.Appendln(nil, int64(state.UserTime()+state.SystemTime()), state.SysUsage().(*syscall.Rusage).Maxrss)
	if err := os.WriteFile(os.Args[1], usage, 0o666); err != nil {
		log.Fatal(err)
	}
	os.Exit(state.ExitCode())
}
