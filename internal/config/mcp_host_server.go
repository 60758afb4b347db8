package config

import (
	"cmp"
	"fmt"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/tidwall/gjson"

	"github.com/toolgate/toolgate/internal/textfile"
)

var (
	// serverKeys are the keys of a server that are read, or that only concern the host's own screens and prompts.
	serverKeys = []string{"type", "transport", "command", "args", "env", "envFile", "cwd", "url", "serverUrl", "headers", "disabled", "enabled",
		"tools", "includeTools", "excludeTools", "disabledTools", "name", "description", "gallery", "version", "dev", "autoApprove", "alwaysAllow", "alwaysLoad"}
	// unsupportedServerKeys say why a server that has the key cannot be started as its host would start it.
	unsupportedServerKeys = map[string]string{
		"sandboxEnabled": "toolgate has no sandbox for servers",
		"oauth":          "toolgate cannot sign in with OAuth; give it a token in headers",
		"auth":           "toolgate cannot sign in with OAuth; give it a token in headers",
		"headersHelper":  "toolgate runs no program to make headers; give them in headers",
	}
)

// A serverReader turns one server of a host's file into an [MCP].
type serverReader struct {
	file    *hostFile
	name    string
	inputs  map[string]string
	decoder *decoder // which keeps the secrets
	at      Position

	env      map[string]string // the server's, once it has been read
	envFiles []string
	faults   Faults
}

func (r *serverReader) fault(format string, args ...any) Fault {
	return r.at.faultf("%s: the server %q: %s", r.file.path, r.name, fmt.Sprintf(format, args...))
}

func (r *serverReader) fail(format string, args ...any) {
	r.faults = append(r.faults, r.fault(format, args...))
}

func (r *serverReader) read(options ServerOptions) *MCP {
	server := r.file.servers[r.name]
	m := &MCP{Name: r.name, ServerOptions: options, fromHost: true}
	for key, value := range server.ForEach {
		why, unsupported := unsupportedServerKeys[key.Str]
		switch {
		case unsupported && value.Type != gjson.False:
			r.fail("it has %s, but %s", key.Str, why)
		case !unsupported && !slices.Contains(serverKeys, key.Str):
			m.ignored = append(m.ignored, r.fault("%s is not used; state it in this config instead", key.Str))
		}
	}
	r.readToolLists(server, m)
	address := cmp.Or(server.Get("url").Str, server.Get("serverUrl").Str)
	switch transport := cmp.Or(server.Get("type").Str, server.Get("transport").Str); {
	case !slices.Contains([]string{"", "stdio", "local", "sse", "http", "streamable-http", "streamable_http", "streamableHttp"}, transport):
		r.fail("its type is %q; toolgate speaks stdio, http and sse", transport)
	case (server.Get("command").Str == "") == (address == ""):
		r.fail("it needs either a command or a url")
	case address != "":
		m.URL, m.sse, m.Headers = r.expand(address), transport == "sse", r.values(server, "headers")
		r.noteSecrets("", m.URL)
		for name, value := range m.Headers {
			r.noteSecrets(name, value)
		}
	default:
		r.readProgram(server, m)
	}
	return m
}

// readToolLists keeps the host's own limits on a server's tools, which some hosts have.
func (r *serverReader) readToolLists(server gjson.Result, m *MCP) {
	m.Exclude = slices.Concat(m.Exclude, r.list(server, "disabledTools"), r.list(server, "excludeTools"))
	for _, key := range []string{"tools", "includeTools"} {
		switch listed := r.list(server, key); {
		case !server.Get(key).Exists(), slices.Contains(listed, "*"):
		case len(listed) == 0:
			r.fail("%s lists no tool", key)
		case len(m.Include) == 0:
			m.Include = listed
		case slices.ContainsFunc(m.Include, func(name string) bool { return !slices.Contains(listed, name) }):
			r.fail("include can name only what its %s lists: %s", key, strings.Join(listed, ", "))
		}
	}
}

func (r *serverReader) readProgram(server gjson.Result, m *MCP) {
	env := map[string]string{}
	if path := server.Get("envFile"); path.Exists() {
		env = r.readEnvFile(r.inWorkspace(r.expand(path.String())))
	}
	maps.Copy(env, r.values(server, "env"))
	for _, name := range slices.Sorted(maps.Keys(env)) {
		r.noteSecrets(name, env[name])
		m.Env = append(m.Env, name+"="+env[name])
	}
	r.env = env
	m.dir = r.inWorkspace(r.expand(server.Get("cwd").Str))
	m.Command = []string{r.expand(server.Get("command").Str)}
	arguments := r.list(server, "args")
	if len(arguments) == 0 && isCommandLine(m.Command[0], m.dir) {
		m.Command = strings.Fields(m.Command[0])
	}
	for _, argument := range arguments {
		m.Command = append(m.Command, r.expand(argument))
	}
	r.noteSecretArguments(m.Command)
}

// isCommandLine reports whether a command has its arguments in it, which Cursor allows, and can be split at its spaces.
func isCommandLine(command, dir string) bool {
	return len(strings.Fields(command)) > 1 && !strings.ContainsAny(command, `"'\`) && !isFile(inFolder(dir, command))
}

func (r *serverReader) noteSecretArguments(command []string) {
	flag := "" // the one that the word is the value of
	for _, word := range command {
		r.noteSecrets(flag, word)
		flag = ""
		if name, value, assigned := strings.Cut(word, "="); assigned {
			r.noteSecrets(name, value)
		} else if strings.HasPrefix(word, "-") {
			flag = word
		}
	}
}

func (r *serverReader) inWorkspace(path string) string { return inFolder(r.file.workspace, path) }

func (r *serverReader) list(server gjson.Result, key string) (words []string) {
	list := server.Get(key)
	if list.Type != gjson.Null && !list.IsArray() {
		r.fail("%s must be a list", key)
	}
	for _, word := range list.Array() {
		words = append(words, word.String())
	}
	return words
}

// values returns an object's members, with their variables expanded. A null is left out.
func (r *serverReader) values(server gjson.Result, key string) map[string]string {
	object := server.Get(key)
	if object.Type != gjson.Null && !object.IsObject() {
		r.fail("%s must be names and values", key)
	}
	values := map[string]string{}
	for name, value := range object.Map() {
		if value.Type != gjson.Null {
			values[name] = r.expand(value.String())
		}
	}
	return values
}

var bearerToken = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\b(?:Bearer|Basic) +([\w.~+/=-]{8,})`) })

// noteSecrets masks the keys that hosts' files have written out. A value that merely looks random
// is left alone, since it may be a package's name or a path, which results mention.
func (r *serverReader) noteSecrets(name, value string) {
	name = strings.ReplaceAll(name, "-", "_")
	address, err := url.Parse(value)
	isURL := err == nil && address.Host != ""
	var secrets []string
	if isURL || namesSecret(name) && !strings.HasPrefix(value, "--") {
		secrets = secretsIn(name, value)
	}
	for _, match := range bearerToken().FindAllStringSubmatch(value, -1) {
		secrets = append(secrets, match[1])
	}
	r.decoder.secrets = append(r.decoder.secrets, secrets...)
}

var hostVariable = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\$\{[^{}]+\}`) })

// expand replaces the variables of all the hosts, which do not conflict.
func (r *serverReader) expand(text string) string {
	return hostVariable().ReplaceAllStringFunc(text, func(match string) string {
		inner := match[2 : len(match)-1]
		if value, known := r.predefined(inner); known {
			return value
		}
		if id, isInput := strings.CutPrefix(inner, "input:"); isInput {
			return r.input(id)
		}
		name, fallback, optional := strings.Cut(strings.TrimPrefix(inner, "env:"), ":-")
		value := os.Getenv(name)
		r.decoder.noteSecrets(name, value)
		_, isServers := r.env[name]
		switch {
		case value != "":
			return value
		case optional:
			return fallback
		case isServers: // Claude Desktop expands nothing, and programs such as mcp-remote do it themselves
		case strings.Contains(name, ":"):
			r.fail("only its host knows %s", match)
		default:
			r.fail("the environment variable %s is not set, or is empty", name)
		}
		return match
	})
}

func (r *serverReader) predefined(name string) (value string, known bool) {
	switch name {
	case "workspaceFolder", "workspaceRoot", "cwd", "CLAUDE_PROJECT_DIR":
		return r.file.workspace, true
	case "workspaceFolderBasename":
		return filepath.Base(r.file.workspace), true
	case "pathSeparator", "/":
		return string(filepath.Separator), true
	case "userHome":
		home, err := os.UserHomeDir()
		return home, err == nil
	}
	return "", false
}

// input returns what VS Code would ask its user for.
func (r *serverReader) input(id string) string {
	declared := r.file.inputs[id]
	value, given := r.inputs[id]
	if !given && !declared.Get("default").Exists() {
		r.fail(`it needs the input %q; add to this entry: inputs: {%[1]s: "${SOME_VARIABLE}"}`, id)
	}
	if !given {
		value = declared.Get("default").String()
	}
	if declared.Get("password").Bool() {
		r.noteSecrets("PASSWORD", value)
	}
	return value
}

// envAssignment matches a line of an env file: a name, and a value in double, single or no quotes.
var envAssignment = sync.OnceValue(func() *regexp.Regexp {
	const comment = `(?:\s+#.*)?`
	return regexp.MustCompile(`^(?:export\s+)?([\w.-]+)\s*=(?:\s*"((?:[^"\\]|\\.)*)"|\s*'([^']*)'||\s*([^"'\s].*?))` + comment + `$`)
})

// readEnvFile takes values as they are written. Like the hosts, and unlike the libraries for such
// files, it expands nothing, since a key may hold a dollar sign.
func (r *serverReader) readEnvFile(path string) map[string]string {
	r.envFiles = append(r.envFiles, path)
	text, err := textfile.Read(path, maxFileBytes)
	if err != nil {
		r.fail("%s", unreadable(path, err))
	}
	env := map[string]string{}
	unescape := strings.NewReplacer(`\n`, "\n", `\"`, `"`)
	lines := strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(text))
	for i, line := range strings.Split(lines, "\n") {
		line = strings.TrimSpace(line)
		if line == "" || strings.HasPrefix(line, "#") {
			continue
		}
		match := envAssignment().FindStringSubmatch(line)
		if match == nil {
			r.fail("%s:%d: a line must be NAME=value, with any quotes closed", path, i+1)
			break
		}
		env[match[1]] = unescape.Replace(match[2]) + match[3] + match[4]
	}
	return env
}
