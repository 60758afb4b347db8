package config

import (
	"cmp"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/modellist"
	"github.com/toolgate/toolgate/tools/code"
)

// Code is the keys of builtin: run_code.
type Code struct {
	WorkDir   Path   `yaml:"work_dir" doc:"For run_code, the one folder in which scripts can write. The default is coding."`
	Sandbox   string `yaml:"sandbox" jsonschema:"example=bubblewrap,example=docker,example=podman,example=unconfined" doc:"For run_code: bubblewrap, the default, docker, podman, or unconfined."`
	UseDocker bool   `yaml:"use_docker" doc:"For run_code, true means sandbox: docker. false does not turn the sandbox off."`
	Image     string `yaml:"image" doc:"For run_code, the container's image, which needs sh and timeout. Pull it first. The default is python:3-slim."`
	Python    string `yaml:"python" doc:"For run_code, the Python interpreter, as the sandbox sees it. The default is python3."`
	ReadOnly  []Path `yaml:"read_only" doc:"For run_code, further files and folders that scripts may read, such as a virtual environment."`
	MaxMemory Size   `yaml:"max_memory" doc:"For run_code, the limit on the memory of all of a script's processes and temporary files. The default is 2GiB."`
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
	config := code.Config{WorkDir: c.workDir(entry), Sandbox: code.Sandbox(entry.Sandbox),
		Image: entry.Image, Python: entry.Python, Timeout: time.Duration(entry.Settings.over(c.Defaults).Timeout),
		MaxMemory: int64(entry.MaxMemory), MaxOutput: int(entry.MaxOutput)}
	if entry.UseDocker {
		config.Sandbox = code.Docker
	}
	for _, path := range entry.ReadOnly {
		config.ReadOnly = append(config.ReadOnly, path.Name)
	}
	if faults := c.checkScriptAccess(entry); len(faults) > 0 {
		return nil, faults
	}
	tool, err := code.Tool(config)
	if err != nil {
		return nil, err
	}
	tool.Name = entry.Name
	return []toolgate.Tool{tool}, nil
}

func (c *Config) workDir(entry *Tool) string {
	return cmp.Or(entry.WorkDir.Name, filepath.Join(c.dir, "coding"))
}

// checkScriptAccess refuses a run_code whose scripts could change what the config relies on, or read its keys.
func (c *Config) checkScriptAccess(entry *Tool) Faults {
	workDir := c.workDir(entry)
	for _, path := range slices.Concat(c.trustedFiles(), c.keyFiles(), c.mountedByOthers(entry)) {
		if code.Reaches(workDir, path) {
			return Faults{entry.at("work_dir").faultf("scripts could change %s; give them a folder of their own", path)}
		}
	}
	for _, shown := range entry.ReadOnly {
		for _, path := range c.keyFiles() {
			if code.Reaches(shown.Name, path) {
				return Faults{shown.at.faultf("scripts could read the keys in %s; list only what they need", path)}
			}
		}
	}
	return nil
}

// trustedFiles returns what decides which calls run, or itself runs outside the sandbox.
func (c *Config) trustedFiles() []string {
	paths := []string{c.start.File, DefaultStore(c.start.File), filepath.Join(c.dir, ".toolgate", "cache")}
	if store := StoreLocation(c.start.File); !strings.Contains(store, "://") {
		paths = append(paths, store)
	}
	if self, err := os.Executable(); err == nil {
		paths = append(paths, self)
	}
	if c.program != nil { // or else the config has a fault already
		paths = append(paths, c.program.Paths()...)
	}
	for _, tool := range c.Tools {
		paths = append(paths, filesOf(tool.Command, c.dir)...)
		if tool.OpenAPI.Name != "" {
			paths = append(paths, tool.OpenAPI.Name)
		}
		if tool.MCP != nil {
			paths = append(paths, filesOf(tool.MCP.Command, cmp.Or(tool.MCP.dir, c.dir))...)
		}
	}
	return paths
}

// keyFiles returns the files that hold the keys of models or servers, and say where requests go.
func (c *Config) keyFiles() []string {
	paths := slices.Clone(c.hostFiles)
	listName := modellist.DefaultName
	if c.ConfigList != nil {
		listName = cmp.Or(c.ConfigList.From, listName)
		paths = append(paths, c.inConfigDir(listName)) // which is read whenever no variable has that name
	}
	if named := strings.TrimSpace(os.Getenv(listName)); isFile(named) {
		paths = append(paths, named)
	}
	text, _ := os.ReadFile(c.start.File) // there may be no file
	for _, entry := range c.listed {
		if len(secretsIn("API_KEY", entry.APIKey)) > 0 && strings.Contains(string(text), entry.APIKey) {
			return append(paths, c.start.File)
		}
	}
	return paths
}

// mountedByOthers returns the paths that other run_code tools show to their scripts, apart from
// the entry's own work folder. A script that made one of them a link would choose what is shown.
func (c *Config) mountedByOthers(entry *Tool) (paths []string) {
	for i := range c.Tools {
		other := &c.Tools[i]
		if other == entry || !other.runsCode() {
			continue
		}
		paths = append(paths, c.workDir(other))
		for _, path := range other.ReadOnly {
			paths = append(paths, path.Name)
		}
	}
	return slices.DeleteFunc(paths, func(path string) bool { return code.Reaches(path, c.workDir(entry)) })
}

// filesOf returns a command's program, and the files that its arguments name, such as an
// interpreter's script or the value of --config=FILE.
func filesOf(command []string, dir string) (paths []string) {
	if len(command) == 0 {
		return nil
	}
	if program := command[0]; filepath.Base(program) != program {
		paths = append(paths, inFolder(dir, program))
	} else if found, err := exec.LookPath(program); err == nil {
		paths = append(paths, found)
	}
	for _, argument := range command[1:] {
		_, value, _ := strings.Cut(argument, "=")
		for _, path := range []string{inFolder(dir, argument), inFolder(dir, value)} {
			if isFile(path) {
				paths = append(paths, path)
			}
		}
	}
	return paths
}

func (c *Config) inConfigDir(path string) string { return inFolder(c.dir, path) }

func inFolder(dir, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(dir, path)
}

func isFile(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular()
}
