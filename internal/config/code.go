package config

import (
	"cmp"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"strings"
	"time"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/tools/code"
)

// Code is the keys of builtin: run_code.
type Code struct {
	WorkDir   Path   `yaml:"work_dir" doc:"For run_code, the one folder in which scripts can write. The default is coding."`
	Sandbox   string `yaml:"sandbox" jsonschema:"example=bubblewrap,example=docker,example=podman,example=unconfined" doc:"For run_code: bubblewrap, the default, docker, podman, or unconfined."`
	UseDocker bool   `yaml:"use_docker" doc:"For run_code, true means sandbox: docker. false does not turn the sandbox off."`
	Image     string `yaml:"image" doc:"For run_code, the container's image. The default is python:3-slim."`
	Python    string `yaml:"python" doc:"For run_code, the Python interpreter, as the sandbox sees it."`
	ReadOnly  []Path `yaml:"read_only" doc:"For run_code, further files and folders that scripts may read."`
	MaxMemory Size   `yaml:"max_memory" doc:"For run_code, the limit on memory. The default is 2GiB."`
	MaxOutput Size   `yaml:"max_output" doc:"For run_code, how much of a script's output is kept. The default is 32KiB."`
}

func (t *Tool) runsCode() bool { return t.Builtin == code.Name }

func (t *Tool) validateCode() (faults Faults) {
	keys, _ := keysOf(reflect.TypeFor[Code]())
	for _, key := range keys {
		if t.has(key) && !t.runsCode() {
			faults = append(faults, t.at(key).faultf("%s belongs to builtin: run_code", key))
		}
	}
	if t.UseDocker && t.has("sandbox") {
		faults = append(faults, t.at("use_docker").faultf("give either use_docker or sandbox"))
	}
	if t.runsCode() && t.has("effect") && t.Effect == "read" {
		faults = append(faults, t.at("effect").faultf("a script can change files, so run_code cannot be a read"))
	}
	return faults
}

func buildCode(_ context.Context, set *Toolset, entry *Tool) ([]toolgate.Tool, error) {
	c := set.config
	config := code.Config{WorkDir: cmp.Or(entry.WorkDir.Name, filepath.Join(c.dir, "coding")), Sandbox: code.Sandbox(entry.Sandbox),
		Image: entry.Image, Python: entry.Python, Timeout: time.Duration(entry.Settings.over(c.Defaults).Timeout),
		MaxMemory: int64(entry.MaxMemory), MaxOutput: int(entry.MaxOutput)}
	if entry.UseDocker {
		config.Sandbox = code.Docker
	}
	for _, path := range entry.ReadOnly {
		config.ReadOnly = append(config.ReadOnly, path.Name)
	}
	for _, path := range c.trustedFiles() {
		if code.Reaches(config.WorkDir, path) {
			return nil, Faults{entry.at("work_dir").faultf("scripts could change %s; give them a folder of their own", path)}
		}
	}
	tool, err := code.Tool(config)
	if err != nil {
		return nil, err
	}
	tool.Name = entry.Name
	return []toolgate.Tool{tool}, nil
}

// trustedFiles returns what decides which calls run, or itself runs outside the sandbox.
func (c *Config) trustedFiles() []string {
	paths := []string{c.start.File, DefaultStore(c.start.File)}
	if store := StoreLocation(c.start.File); !strings.Contains(store, "://") {
		paths = append(paths, store)
	}
	for _, path := range c.Contracts {
		paths = append(paths, path.Name)
	}
	for _, tool := range c.Tools {
		if tool.APE.Name != "" {
			paths = append(paths, tool.APE.Name)
		}
		if tool.MCP != nil {
			tool.Command = tool.MCP.Command
		}
		paths = append(paths, c.filesOf(tool.Command)...)
	}
	return paths
}

// filesOf returns a command's program, and its arguments that are files, such as an interpreter's script.
func (c *Config) filesOf(command []string) (paths []string) {
	for i, word := range command {
		path := word
		if !filepath.IsAbs(path) {
			path = filepath.Join(c.dir, path)
		}
		if i == 0 && filepath.Base(word) == word {
			path, _ = exec.LookPath(word)
		}
		if info, err := os.Stat(path); i == 0 && path != "" || err == nil && info.Mode().IsRegular() {
			paths = append(paths, path)
		}
	}
	return paths
}
