package main

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/toolgate/toolgate/toolgatetest"
)

// A trial is one job at one size, with a folder and a scripted model of its own.
type trial struct {
	ctx      context.Context
	programs string
	dir      string
	model    *toolgatetest.Server
	key      string // for the gateway, once one has been made
	stderr   bytes.Buffer
}

const answer = "That is all."

func try(ctx context.Context, programs string, j job, size int) usage {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	t := &trial{ctx: ctx, programs: programs, dir: must(os.MkdirTemp(programs, "trial-")), model: must(toolgatetest.Start())}
	defer os.RemoveAll(t.dir)
	t.model.Respond(func(*toolgatetest.Request) toolgatetest.Reply { return toolgatetest.Text(answer).Tokens(100, 10) })
	t.run(0, "toolgate", "init")
	t.run(0, "toolgate", "call", "add", `{"a":1,"b":2}`) // so that making the store is not measured
	measured := j.do(t, size)
	check(t.model.Close())
	return measured
}

func (t *trial) command(program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(t.ctx, filepath.Join(t.programs, "meter"), append([]string{"usage", filepath.Join(t.programs, program)}, args...)...)
	t.stderr.Reset()
	cmd.Dir, cmd.Stderr = t.dir, &t.stderr
	cmd.Env = append(t.model.Env(), "HOME="+t.dir, "PATH="+os.Getenv("PATH"), "TOOLGATE_STORE=store.db")
	cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) }
	return cmd
}

// run runs a program that must end with an exit code, and returns what it printed.
func (t *trial) run(code int, program string, args ...string) string {
	cmd := t.command(program, args...)
	output, err := cmd.Output()
	t.expect(cmd.ProcessState.ExitCode() == code, "%s %s ended with %v", program, args, err)
	return string(output)
}

// prints measures a program that must succeed, with want in its output.
func (t *trial) prints(want, program string, args ...string) usage {
	t.expect(strings.Contains(t.run(0, program, args...), want), "%s %s did not print %q", program, args, want)
	return t.usage()
}

// serve measures a toolgate server while use is its client.
func (t *trial) serve(use func(url string), args ...string) usage {
	cmd := t.command("toolgate", args...)
	stdout := bufio.NewReader(must(cmd.StdoutPipe()))
	check(cmd.Start())
	use(strings.TrimSpace(strings.TrimPrefix(must(stdout.ReadString('\n')), "listening on ")))
	check(cmd.Cancel())
	cmd.Wait() // it was interrupted
	return t.usage()
}

// fetch sends a request whose response must have want in it, and returns that response.
func (t *trial) fetch(want string, req *http.Request) []byte {
	response := must(http.DefaultClient.Do(req))
	defer response.Body.Close()
	body := must(io.ReadAll(response.Body))
	t.expect(response.StatusCode == http.StatusOK && bytes.Contains(body, []byte(want)), "%s gave %.300s", req.URL, body)
	return body
}

// usage returns what the last program used.
func (t *trial) usage() (u usage) {
	must(fmt.Sscan(string(must(os.ReadFile(filepath.Join(t.dir, "usage")))), &u.cpu, &u.peakKiB))
	return u
}

// write makes a file of n pieces.
func (t *trial) write(name string, n int, piece func(i int) string) {
	file := must(os.Create(filepath.Join(t.dir, name)))
	buffered := bufio.NewWriterSize(file, 1<<20)
	for i := range n {
		buffered.WriteString(piece(i))
	}
	check(buffered.Flush())
	check(file.Close())
}

func (t *trial) config(text string) { t.write("toolgate.yaml", 1, func(int) string { return text }) }

func (t *trial) expect(ok bool, format string, args ...any) {
	if !ok {
		check(fmt.Errorf("%s\n%.2000s", fmt.Sprintf(format, args...), &t.stderr))
	}
}
