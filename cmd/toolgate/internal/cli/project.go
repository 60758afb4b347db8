package cli

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"regexp"
	"strings"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/internal/config"
	"github.com/toolgate/toolgate/journal"
)

func (a *app) configFile() string { return cmp.Or(a.configPath, config.DefaultPath) }

// hasConfig reports whether a config file was named, or the default one is there.
func (a *app) hasConfig() bool { return a.configPath != "" || exists(config.DefaultPath) }

// checkConfigExists keeps a misspelt -c from selecting another store, in a command that does not read the config.
func (a *app) checkConfigExists() error {
	if a.configPath != "" && !exists(a.configPath) {
		return usagef("the config %s does not exist", a.configPath)
	}
	return nil
}

// loadConfig reads the config, which may be absent only if --ape gives tools.
func (a *app) loadConfig() (*config.Config, error) {
	if a.hasConfig() || len(a.apeFiles) > 0 {
		return a.optionalConfig()
	}
	if err := checkNotMisnamed(); err != nil {
		return nil, err
	}
	return nil, usagef(`there is no %s here; write one with "toolgate init", name one with -c, or give tools with --ape`, config.DefaultPath)
}

// optionalConfig is loadConfig for a command that works without one.
func (a *app) optionalConfig() (*config.Config, error) {
	var path string
	if a.hasConfig() {
		path = a.configFile()
	} else if err := checkNotMisnamed(); err != nil {
		return nil, err
	}
	cfg, err := config.Load(path, a.apeFiles...)
	if err == nil {
		a.loaded.Store(cfg)
	}
	return cfg, err
}

// checkNotMisnamed refuses to go on without a config when a file here was meant as one. Its rules
// and caps would be skipped.
func checkNotMisnamed() error {
	entries, _ := os.ReadDir(".") // a folder that cannot be read has no config either
	for _, entry := range entries {
		name := strings.TrimSuffix(strings.TrimPrefix(strings.ToLower(entry.Name()), "."), ".txt")
		if name == "toolgate.yml" || name == config.DefaultPath {
			return usagef("there is no %s here; rename %s, or name it with -c", config.DefaultPath, entry.Name())
		}
	}
	return nil
}

// existingProject returns the config and [app.existingStore].
func (a *app) existingProject(ctx context.Context) (*config.Config, toolgate.Store, error) {
	cfg, err := a.loadConfig()
	if err != nil {
		return nil, nil, err
	}
	store, err := a.existingStore(ctx)
	return cfg, store, err
}

// project returns the project of the runs that a command starts or continues.
func (a *app) project(cfg *config.Config) (journal.Project, error) {
	project, err := cfg.EnsureProject()
	if errors.Is(err, config.ErrIDNotSaved) {
		a.warn(err.Error() + "; so that an edit does not make this a new project, add to the config: project: " + project.ID)
		return project, nil
	}
	return project, err
}

// openTools makes the config's tools, or only those named. They are closed when the command ends.
func (a *app) openTools(ctx context.Context, cfg *config.Config, names ...string) (*config.Toolset, error) {
	tools, err := cfg.OpenTools(ctx, names...)
	if err != nil {
		return nil, cmp.Or(ctx.Err(), err)
	}
	a.onExit(tools.Close)
	a.showFaults(warning, tools.Skipped())
	a.warnOfChanges(tools)
	return tools, nil
}

// commandLine returns a command for the user to copy, with the flags that select this project.
func (a *app) commandLine(args ...string) string {
	words := []string{"toolgate"}
	if a.configPath != "" {
		args = append(args, "-c", a.configPath)
	}
	for _, file := range a.apeFiles {
		args = append(args, "--ape", file)
	}
	for _, arg := range args {
		words = append(words, shellWord(arg))
	}
	return strings.Join(words, " ")
}

// repeatSuffix matches what the gateway adds to the id of a repeated call. A shell expands no ~ in that place.
var repeatSuffix = regexp.MustCompile(`(\w)~\d+$`)

// shellWord quotes text for a POSIX shell. A call's id comes from the model's side, so it is not trusted.
func shellWord(text string) string {
	const safe = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-./:=@"
	if text != "" && strings.Trim(repeatSuffix.ReplaceAllString(text, "$1"), safe) == "" {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}

func exists(path string) bool {
	_, err := os.Lstat(path) // a broken link is a fault to report, not an absence
	return !errors.Is(err, fs.ErrNotExist)
}
