package cli

import (
	"bytes"
	"errors"
	"fmt"
	"go/build"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/spf13/cobra"

	"github.com/toolgate/toolgate/internal/redact"
	"github.com/toolgate/toolgate/internal/testgen"
	"github.com/toolgate/toolgate/journal"
)

func (a *app) testCommand() *cobra.Command {
	var options testgen.Options
	var dir string
	cmd := &cobra.Command{
		Use:   "test RUN",
		Short: "Write a Go regression test from a run",
		Long: `Write a Go regression test from a run, as NAME_test.go and testdata/NAME.json.

The test makes the run's tool calls again, with no model, and asserts the same verdicts and
results. Tools with the effect read really run. The others answer from the recording, so a
change in what they do or return is not caught, unless --run-writes is given: then every
"go test" repeats their effects. No change in the prompt or the model is caught.`,
		Example: `  toolgate runs test run_5kq2hw7vj3tdn4xa --name Refund
  toolgate runs test run_5kq2hw7vj3tdn4xa --dir shop --tools 'Tools(fakeBank())' --run-writes`,
		Args:              takes(1, 1),
		ValidArgsFunction: firstArgument(a.completeRun(journal.Filter{})),
		RunE: func(cmd *cobra.Command, args []string) error {
			run, err := a.readRun(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			if run.Via != "" {
				return fmt.Errorf("the run %s came through the %s, so toolgate has no tools to run its calls with; check it with \"toolgate replay\"", run.Run, run.Via)
			}
			fixture := testgen.NewFixture(run)
			if len(fixture.Calls) == 0 {
				return fmt.Errorf("the run %s has no tool call to test", run.Run)
			}
			if options.Tools == "" {
				if options.Tools, err = a.toolsExpression(dir); err != nil {
					return err
				}
			}
			if options.Name == "" {
				options.Name = "Run_" + strings.TrimPrefix(run.Run, "run_")
			}
			return a.writeTest(fixture, dir, options)
		},
	}
	cmd.Flags().StringVar(&dir, "dir", ".", "write the test in this `FOLDER`")
	cmd.Flags().StringVar(&options.Name, "name", "", "call the test Test`NAME` (default from the run's id)")
	cmd.Flags().StringVar(&options.Tools, "tools", "", "a Go `EXPRESSION` for the []toolgate.Tool to test (default the config's tools)")
	cmd.Flags().BoolVar(&options.RunWrites, "run-writes", false, "have the test run the tools that change things, too")
	return cmd
}

// toolsExpression returns the Go that loads the config's tools, for a test in dir.
func (a *app) toolsExpression(dir string) (string, error) {
	if !a.hasConfig() || len(a.apeFiles) > 0 {
		return "", usagef("the test needs the tools: list them in a config, or give a Go expression with --tools")
	}
	from, fromErr := filepath.Abs(dir)
	to, toErr := filepath.Abs(a.configFile())
	path, err := filepath.Rel(from, to)
	return fmt.Sprintf("rerun.Tools(t, %q)", filepath.ToSlash(path)), errors.Join(fromErr, toErr, err)
}

func (a *app) writeTest(fixture testgen.Fixture, dir string, options testgen.Options) error {
	name := regexp.MustCompile(`\W+`).ReplaceAllString(options.Name, "_")
	// The suffix keeps a name such as Linux from ending the file's name, where it would be a build constraint.
	base := strings.ToLower(strings.TrimLeft(name, "_")) + "_rerun"
	options.Name, options.FixturePath, options.Package = strings.ToUpper(name[:1])+name[1:], "testdata/"+base+".json", "regression"
	if existing, _ := build.ImportDir(dir, 0); existing.Name != "" {
		options.Package = existing.Name
	}
	source, err := fixture.Source(options)
	if err != nil {
		return &exitError{exitUsage, err}
	}
	data, err := fixture.Encode()
	if err != nil {
		return err
	}
	testPath, fixturePath := filepath.Join(dir, base+"_test.go"), filepath.Join(dir, options.FixturePath)
	for _, path := range []string{testPath, fixturePath} {
		if exists(path) {
			return fmt.Errorf("%s already exists; choose another --name, or remove it", path)
		}
	}
	if err := errors.Join(os.MkdirAll(filepath.Dir(fixturePath), 0o777), os.WriteFile(fixturePath, data, 0o666), os.WriteFile(testPath, source, 0o666)); err != nil {
		return err
	}
	a.stdout.line(plain(testPath))
	a.stdout.line(plain(fixturePath))
	if unrun := fixture.Writes(); len(unrun) > 0 && !options.RunWrites {
		a.stderr.line(yellow("not run: "), plain(strings.Join(unrun, ", ")+". A tool that changes things answers from the recording, so the test catches "+
			"a change in its schema, contracts or approval, but not in what it does or returns. For that, give --run-writes and point it at a test system."))
	}
	if bytes.Contains(data, []byte(redact.Mask)) {
		a.warn("some values are " + redact.Mask + "; if a schema, a contract or a tool needs them, put stand-ins in both files")
	}
	return nil
}
