package config

import (
	"cmp"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/toolgate/toolgate/internal/jsonfile"
	"github.com/toolgate/toolgate/internal/textfile"
)

// maxHostFileBytes is large because Claude Code keeps history in the file that has its servers.
const maxHostFileBytes = 64 << 20

// A hostFile is the file in which Claude Code, Claude Desktop, Cursor or VS Code lists its MCP servers.
type hostFile struct {
	path      string
	workspace string // the absolute folder in which its servers start
	servers   map[string]gjson.Result
	inputs    map[string]gjson.Result // VS Code's, by id
	disabled  []gjson.Result          // the names of those that Claude Code has turned off for the project
}

// readHostFile reads a file for the project in a folder.
func readHostFile(path, project string) (*hostFile, error) {
	text, err := textfile.Read(path, maxHostFileBytes)
	if err != nil {
		return nil, errors.New(unreadable(path, err).Message)
	}
	text, err = jsonfile.Standard(text)
	if err != nil {
		return nil, err
	}
	project, err = filepath.Abs(project)
	if err != nil {
		return nil, err
	}
	f := &hostFile{path: path, workspace: workspaceOf(path, project), servers: map[string]gjson.Result{}, inputs: map[string]gjson.Result{}}
	root := gjson.ParseBytes(text)
	// VS Code also keeps servers in its settings, and in the settings of a workspace file.
	for _, section := range []gjson.Result{root, root.Get("mcp"), root.Get("settings.mcp")} {
		maps.Copy(f.servers, section.Get("servers").Map())
		for _, input := range section.Get("inputs").Array() {
			f.inputs[input.Get("id").Str] = input
		}
	}
	maps.Copy(f.servers, root.Get("mcpServers").Map())
	// Claude Code's own file has further servers for each project, which win over the user's.
	for folder, settings := range root.Get("projects").ForEach {
		if isSameFile(folder.Str, project) {
			maps.Copy(f.servers, settings.Get("mcpServers").Map())
			f.disabled = settings.Get("disabledMcpServers").Array()
		}
	}
	if len(f.servers) == 0 {
		return nil, errors.New(`it lists no server under "mcpServers" or "servers"`)
	}
	return f, nil
}

// workspaceOf returns the folder that a workspace's file belongs to. A user's file applies to the project.
func workspaceOf(path, project string) string {
	folder, err := filepath.Abs(filepath.Dir(path))
	home, _ := os.UserHomeDir() // with no home, no file is in it
	switch name := filepath.Base(folder); {
	case err != nil:
		return project
	case filepath.Base(path) == ".mcp.json", strings.HasSuffix(path, ".code-workspace"):
		return folder
	case name == ".vscode", name == ".cursor" && !isSameFile(filepath.Dir(folder), home):
		return filepath.Dir(folder)
	}
	return project
}

func isSameFile(a, b string) bool {
	first, errFirst := os.Stat(a)
	second, errSecond := os.Stat(b)
	return cmp.Or(errFirst, errSecond) == nil && os.SameFile(first, second)
}

func (f *hostFile) isDisabled(name string) bool {
	server := f.servers[name]
	return server.Get("disabled").Bool() || server.Get("enabled").Type == gjson.False ||
		slices.ContainsFunc(f.disabled, func(listed gjson.Result) bool { return listed.Str == name })
}
