package cli

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/tidwall/gjson"

	"github.com/toolgate/toolgate/gateway"
	"github.com/toolgate/toolgate/internal/hook"
	"github.com/toolgate/toolgate/internal/textfile"
)

const (
	hookKeyVariable = "TOOLGATE_KEY"
	projectSettings = ".claude/settings.json"
)

func settingsFlag(cmd *cobra.Command) *string {
	return cmd.Flags().String("settings", projectSettings, "the settings `FILE` of Claude Code to edit")
}

func (a *app) hookInstallCommand() *cobra.Command {
	var flags hookFlags
	cmd := &cobra.Command{
		Use:   "install",
		Short: "Add the hook to the settings of Claude Code",
		Long: `Add the hook to the settings of Claude Code, in place of one that was installed before.
All other settings and hooks stay.

With --url, a gateway judges the calls under its own config, and Claude Code needs a key from
"toolgate keys create" in ` + hookKeyVariable + `.`,
		Example: `  toolgate hook install
  toolgate hook install --settings ~/.claude/settings.json --contracts ~/rules.ape
  toolgate hook install --url https://gate.example.com`,
		Args: takes(0, 0),
	}
	flags.register(cmd)
	settings := settingsFlag(cmd)
	address := cmd.Flags().String("url", "", "send the events to the gateway at this `URL`")
	for _, local := range []string{"contracts", "context", "policy"} {
		cmd.MarkFlagsMutuallyExclusive("url", local)
	}
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		handler, err := httpHandler(*address)
		if !cmd.Flags().Changed("url") {
			handler, err = a.commandHandler(flags, *settings)
		}
		if err == nil {
			err = a.editSettings(*settings, handler)
		}
		if err != nil {
			return err
		}
		a.stdout.line(plain("The hook is in " + *settings + "."))
		if handler.URL != "" {
			a.stderr.line(dim("Start Claude Code with a key of the gateway in " + hookKeyVariable + "."))
		}
		return nil
	}
	return cmd
}

func (a *app) hookUninstallCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "uninstall", Short: "Take the hook out of the settings of Claude Code", Args: takes(0, 0)}
	settings := settingsFlag(cmd)
	cmd.RunE = func(*cobra.Command, []string) error {
		if !exists(*settings) {
			return usagef("there is no %s; name the file with --settings", *settings)
		}
		return a.editSettings(*settings, nil)
	}
	return cmd
}

func httpHandler(address string) (*hook.Handler, error) {
	parsed, err := url.Parse(address)
	if err != nil || parsed.Host == "" || parsed.Scheme != "http" && parsed.Scheme != "https" || parsed.User != nil {
		return nil, usagef("--url must be the gateway's address, such as http://127.0.0.1:8787")
	}
	base := strings.TrimSuffix(strings.TrimRight(parsed.Path, "/"), gateway.HookPath)
	parsed.Path = strings.TrimSuffix(base, "/v1") + gateway.HookPath
	return hook.HTTP(parsed.String(), hookKeyVariable), nil
}

// commandHandler checks the rules first, because a hook with faulty ones blocks everything.
func (a *app) commandHandler(flags hookFlags, settings string) (*hook.Handler, error) {
	rules, err := a.hookConfig(flags)
	if err != nil {
		return nil, err
	}
	if err := rules.Validate(); err != nil {
		return nil, usagef("%v", err)
	}
	if missing := rules.Policy.Contracts.MissingContext(rules.Policy.Context); len(missing) > 0 && !slices.Equal(missing, []string{"now"}) {
		return nil, usagef("the contracts read context that was not given: %s; set it in the config, or with --context", strings.Join(missing, ", "))
	}
	if len(rules.Budgets) > 0 {
		a.warn("through the hook, budgets cap only the prices of tools; to cap what the model costs, use toolgate serve")
	}
	program, err := programName()
	if err != nil {
		return nil, err
	}
	project := projectOf(settings)
	words := []string{shellWord(program), "hook"}
	if a.hasConfig() {
		words = append(words, "-c", pathInHook(project, a.configFile()))
	} else { // the store is beside the config, or else in the working directory, which Claude Code changes
		words = append([]string{"cd", pathInHook(project, "."), "&&"}, words...)
	}
	for _, file := range flags.contracts {
		words = append(words, "--contracts", pathInHook(project, file))
	}
	for _, file := range a.apeFiles {
		words = append(words, "--ape", pathInHook(project, file))
	}
	for _, pair := range flags.context {
		words = append(words, "--context", shellWord(pair))
	}
	if flags.policy != "" {
		words = append(words, "--policy", shellWord(flags.policy))
	}
	return hook.Command(strings.Join(words, " ")), nil
}

// programName returns "toolgate" if that names this program, so that a team can share the settings.
func programName() (string, error) {
	self, err := os.Executable()
	if err != nil {
		return "", err
	}
	if found, err := exec.LookPath("toolgate"); err == nil && isSameFile(found, self) {
		return "toolgate", nil
	}
	return filepath.ToSlash(self), nil
}

func isSameFile(a, b string) bool {
	first, firstErr := os.Stat(a)
	second, secondErr := os.Stat(b)
	return firstErr == nil && secondErr == nil && os.SameFile(first, second)
}

// projectOf returns the folder that a settings file is for, or "" if it is not a project's.
func projectOf(settings string) string {
	folder, _ := filepath.Abs(filepath.Dir(settings))
	home, _ := os.UserHomeDir()
	if filepath.Base(folder) != ".claude" || isSameFile(filepath.Dir(folder), home) || isSameFile(folder, os.Getenv("CLAUDE_CONFIG_DIR")) {
		return ""
	}
	return filepath.Dir(folder)
}

// pathInHook returns a path as a word of shell that holds in any working directory, and in any copy of the project.
func pathInHook(project, path string) string {
	path, _ = filepath.Abs(path)
	if inProject, err := filepath.Rel(project, path); project != "" && err == nil && filepath.IsLocal(inProject) {
		return `"$CLAUDE_PROJECT_DIR"/` + shellWord(filepath.ToSlash(inProject))
	}
	return shellWord(filepath.ToSlash(path))
}

func (a *app) editSettings(path string, handler *hook.Handler) error {
	const largest = 4 << 20
	settings, err := textfile.Read(path, largest)
	if err != nil && (!errors.Is(err, fs.ErrNotExist) || exists(path)) {
		return usagef("%s was not changed: %v", path, err)
	}
	edited, err := hook.Install(settings, handler)
	if err != nil {
		return usagef("%s was not changed: %v", path, err)
	}
	if handler != nil && gjson.GetBytes(edited, "disableAllHooks").Bool() {
		return usagef("%s was not changed: it sets disableAllHooks, so the hook would not run", path)
	}
	if bytes.Equal(edited, settings) {
		return nil
	}
	if err := textfile.Replace(path, edited); err != nil {
		return fmt.Errorf("%s was not changed: %w", path, err)
	}
	return nil
}
