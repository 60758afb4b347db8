package cli

import (
	"embed"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/toolgate/toolgate/internal/config"
)

//go:embed starter
var starter embed.FS

func (a *app) initCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "init [FOLDER]",
		Short:   "Write a starter project",
		Long:    "Write a toolgate.yaml, an APE file with three tools, and the project's id. It never overwrites a file.",
		Example: "  toolgate init\n  toolgate init refunds-agent",
		Args:    takes(0, 1),
		RunE: func(_ *cobra.Command, args []string) error {
			if a.configPath != "" {
				return usagef("init takes a folder, not -c")
			}
			return a.initProject(append(args, ".")[0])
		},
	}
}

func (a *app) initProject(dir string) error {
	files, _ := fs.Sub(starter, "starter")
	names, _ := fs.Glob(files, "*")
	for _, name := range names {
		path := filepath.Join(dir, name)
		if _, err := os.Lstat(path); err == nil {
			return errors.New(path + " already exists, so nothing was written; name another folder")
		}
	}
	if err := os.CopyFS(dir, files); err != nil { // it too refuses to overwrite
		return err
	}
	idFile := config.IDFile(config.DefaultPath)
	if !exists(filepath.Join(dir, idFile)) {
		names = append(names, idFile)
	}
	if err := config.CreateIDFile(filepath.Join(dir, config.DefaultPath)); err != nil {
		return err
	}
	for _, name := range names {
		a.stdout.line(green("wrote "), plain(filepath.Join(dir, name)))
	}
	a.stderr.line()
	a.stderr.line(dim("Try:"))
	if dir != "." {
		a.stderr.line(plain("  cd " + shellWord(dir)))
	}
	a.stderr.line(plain("  toolgate check"))
	a.stderr.line(plain(`  toolgate call add '{"a": 0.1, "b": 0.2}'`))
	a.stderr.line(plain(`  toolgate call divide '{"a": 1, "b": 0}'`), dim("       # refused"))
	a.stderr.line(plain(`  toolgate run "What is 1234.5 times 6789?"`), dim("     # needs ANTHROPIC_API_KEY"))
	return nil
}
