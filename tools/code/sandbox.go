package code

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

// sandboxWorkDir is where a sandbox shows the work folder.
const sandboxWorkDir = "/work"

// scriptEnv is all the environment that a script has, beside PATH.
var scriptEnv = []string{"HOME=/tmp", "LANG=C.UTF-8", "PYTHONUNBUFFERED=1", "PYTHONDONTWRITEBYTECODE=1"}

// scratchDirs are the folders in memory where a script may write. They end with it.
var scratchDirs = []string{"/tmp", "/dev/shm"}

// A launch is a command that starts a script. In a sandbox, it prints startMark first.
type launch struct {
	argv, env []string
	files     []*os.File // after the standard three; a nil one is closed
	info      *os.File   // where bubblewrap names the sandbox's first process
	cleanUp   func()     // for a script that was killed
}

func (l launch) close() {
	for _, file := range append(l.files, l.info) {
		if file != nil {
			file.Close()
		}
	}
}

// startMark tells a sandbox's own failure from a script's.
const startMark = "\x01"

func (e *executor) launch(interpreter, script string) (launch, error) {
	switch e.Sandbox {
	case Bubblewrap:
		return e.launchInBubblewrap(interpreter, script)
	case Unconfined:
		env := append([]string{"PATH=" + os.Getenv("PATH")}, scriptEnv...)
		return launch{argv: []string{interpreter, script}, env: append(env, "HOME="+e.WorkDir)}, nil
	}
	name := "toolgate-" + strings.ToLower(rand.Text())
	// The client needs this program's environment to find its engine, and passes none of it on.
	return launch{argv: append(e.container(name), withStartMark("", interpreter, script)...), env: os.Environ(),
		cleanUp: func() {
			ctx, cancel := context.WithTimeout(context.Background(), cleanUpTime/2)
			defer cancel()
			_ = exec.CommandContext(ctx, e.program, "rm", "--force", name).Run() // it may be gone already
		}}, nil
}

func (e *executor) launchInBubblewrap(interpreter, script string) (launch, error) {
	filter, err := openMemoryFilter()
	if err != nil {
		return launch{}, err
	}
	info, infoWriter, err := os.Pipe()
	if err != nil {
		filter.Close()
		return launch{}, err
	}
	// Shells disagree on the letter for processes.
	limits := fmt.Sprintf("ulimit -v %d && ulimit -c 0 && ulimit -f %d && { ulimit -u %[3]d || ulimit -p %[3]d; } 2>/dev/null && ",
		e.MaxMemory>>10, maxFileSize/512, maxProcesses)
	return launch{
		argv:  append(e.bubblewrap(), withStartMark(limits, interpreter, script)...),
		env:   append([]string{"PATH=/usr/local/bin:/usr/bin:/bin"}, scriptEnv...),
		files: append([]*os.File{filter, infoWriter}, closedDescriptors()...),
		info:  info,
	}, nil
}

// closedDescriptors returns a nil for each of this process's descriptors. Those that it inherited would
// otherwise stay open in the sandbox, where they lead to files and sockets outside it.
func closedDescriptors() []*os.File {
	open, _ := os.ReadDir("/proc/self/fd") // without which bubblewrap does not start
	highest := 2
	for _, entry := range open {
		fd, _ := strconv.Atoi(entry.Name())
		highest = max(highest, fd)
	}
	return make([]*os.File, highest-2)
}

// withStartMark returns a command that runs some shell text, prints startMark and becomes the given command.
func withStartMark(before string, command ...string) []string {
	return append([]string{"/bin/sh", "-c", before + `printf '\001' && exec "$@"`, "sh"}, command...)
}

// bubblewrap shows a script the system's programs and libraries, and nothing else of the machine.
// All its processes are in a namespace that ends with the first. It reads the seccomp filter from
// descriptor 3 and names that process on descriptor 4.
func (e *executor) bubblewrap() []string {
	argv := []string{e.program, "--unshare-all", "--unshare-user", "--disable-userns", "--cap-drop", "ALL",
		"--die-with-parent", "--new-session", "--hostname", "sandbox", "--proc", "/proc", "--dev", "/dev",
		"--seccomp", "3", "--info-fd", "4",
		// Mapping /dev/zero gives the anonymous shared memory that the filter refuses. /dev/full reads the same, and cannot be mapped.
		"--dev-bind", "/dev/full", "/dev/zero"}
	for _, dir := range scratchDirs {
		argv = append(argv, "--size", strconv.FormatInt(min(scratchSize, e.MaxMemory), 10), "--tmpfs", dir)
	}
	for _, path := range []string{"/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/etc/alternatives", "/etc/ld.so.cache", "/etc/fonts"} {
		argv = append(argv, "--ro-bind-try", path, path)
	}
	argv = append(argv, "--bind", e.WorkDir, sandboxWorkDir)
	for _, path := range e.ReadOnly {
		argv = append(argv, "--ro-bind", path, path)
	}
	return append(argv, "--remount-ro", "/proc", "--remount-ro", "/dev", "--remount-ro", "/", "--chdir", sandboxWorkDir, "--")
}

func (e *executor) container(name string) []string {
	memory := strconv.FormatInt(e.MaxMemory, 10)
	argv := []string{e.program, "run", "--rm", "--name", name, "--network", "none", "--read-only",
		"--cap-drop", "ALL", "--security-opt", "no-new-privileges", "--memory", memory, "--memory-swap", memory,
		"--pids-limit", strconv.Itoa(maxProcesses), "--ulimit", "fsize=" + strconv.Itoa(maxFileSize),
		"--tmpfs", "/tmp:size=" + strconv.Itoa(scratchSize), "--mount", "type=bind,source=" + e.WorkDir + ",target=" + sandboxWorkDir, "--workdir", sandboxWorkDir}
	for _, path := range e.ReadOnly {
		argv = append(argv, "--mount", "type=bind,readonly,source="+path+",target="+filepath.ToSlash(strings.TrimPrefix(path, filepath.VolumeName(path))))
	}
	for _, variable := range scriptEnv {
		argv = append(argv, "--env", variable)
	}
	// So that the files which a script writes belong to this user.
	if uid := os.Getuid(); e.Sandbox == Podman && uid > 0 {
		argv = append(argv, "--userns", "keep-id")
	} else if uid >= 0 {
		argv = append(argv, "--user", fmt.Sprintf("%d:%d", uid, os.Getgid()))
	}
	// The clients pass on their proxy settings, which may hold a password, unless told otherwise.
	if e.Sandbox == Podman {
		argv = append(argv, "--http-proxy=false")
	} else {
		for _, name := range []string{"http_proxy", "https_proxy", "ftp_proxy", "all_proxy", "no_proxy"} {
			argv = append(argv, "--env", name+"=", "--env", strings.ToUpper(name)+"=")
		}
	}
	// The engine outlives this program, so the container keeps a later deadline of its own.
	deadline := strconv.Itoa(int((e.Timeout + cleanUpTime) / time.Second))
	return append(argv, "--entrypoint", "timeout", e.Image, "-s", "KILL", deadline)
}
