package docstest

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/spf13/cobra"

	"github.com/toolgate/toolgate/cmd/toolgate/internal/cli"
	"github.com/toolgate/toolgate/internal/testkit/testenv"
)

// checkShell checks the lines that run toolgate, and the packages of those that run go.
func checkShell(t *testing.T, b block) {
	checked := false
	for line := range strings.Lines(strings.ReplaceAll(b.code, "\\\n", " ")) {
		line, prompted := strings.CutPrefix(line, "$ ")
		if b.language == "console" && !prompted {
			continue
		}
		for _, words := range commands(line) {
			var err error
			if i := slices.IndexFunc(words, runsToolgate); i >= 0 && words[0] != "cd" {
				err = parse(words[i+1:], true)
			} else if words[0] == "go" {
				err = findPackages(words)
			} else {
				continue
			}
			if checked = true; err != nil {
				t.Errorf("%s: %v", strings.TrimSpace(line), err)
			}
		}
	}
	if !checked {
		t.Error("no line runs toolgate or go, so nothing was checked; mark the block as text")
	}
}

func runsToolgate(word string) bool { return word == "toolgate" || word == "./toolgate" }

var shellWord = regexp.MustCompile(`(?:'[^']*'|"[^"]*"|[^\s'"])+`)

// commands splits a line into its commands' words, without comments, redirections or outer quotes.
func commands(line string) [][]string {
	line = strings.ReplaceAll(line, "go run ./cmd/toolgate", "toolgate")
	all, redirected := [][]string{nil}, false
	for _, word := range shellWord.FindAllString(line, -1) {
		if word == "#" {
			break
		}
		switch {
		case slices.Contains([]string{"&&", "&", "|"}, word):
			all, redirected = append(all, nil), false
		case slices.Contains([]string{"<", ">", ">>"}, word):
			redirected = true
		case !redirected:
			all[len(all)-1] = append(all[len(all)-1], strings.Trim(word, `'"`))
		}
	}
	return slices.DeleteFunc(all, func(words []string) bool { return len(words) == 0 })
}

func findPackages(words []string) error {
	for _, word := range words {
		if strings.HasPrefix(word, "./") {
			_, err := os.Stat(filepath.Join(testenv.Root(), strings.TrimSuffix(word, "...")))
			if _, inBench := os.Stat(filepath.Join(testenv.Root(), "bench", word)); err != nil && inBench != nil {
				return err
			}
		}
	}
	return nil
}

var cobraGlobals sync.Mutex

// parse reads toolgate's arguments as it would, and runs nothing. Unless the line is meant to be
// whole, arguments and a last flag's value may be missing.
func parse(args []string, whole bool) error {
	cobraGlobals.Lock()
	defer cobraGlobals.Unlock()
	root := cli.Commands()
	root.InitDefaultVersionFlag()
	cmd, rest, err := root.Find(args)
	if err != nil {
		return err
	}
	if cmd.Name() == "schema" && slices.Equal(rest, []string{"--config"}) {
		return nil // the command itself handles the missing value
	}
	cmd.InitDefaultHelpFlag()
	if err := cmd.ParseFlags(rest); err != nil && (whole || !strings.Contains(err.Error(), "needs an argument")) {
		return err
	}
	rest = cmd.Flags().Args()
	if cmd.HasSubCommands() && len(rest) > 0 {
		return fmt.Errorf("%s has no command %s", cmd.CommandPath(), rest[0])
	}
	if !whole {
		return nil
	}
	return cmp.Or(cmd.ValidateArgs(rest), cmd.ValidateRequiredFlags(), cmd.ValidateFlagGroups())
}

func TestCommandsInProse(t *testing.T) {
	for _, p := range pages() {
		for _, span := range p.spans {
			if strings.HasPrefix(span, "toolgate ") && !strings.HasPrefix(span, "toolgate COMMAND") {
				if err := parse(commands(span)[0][1:], false); err != nil {
					t.Errorf("%s: %s: %v", p.path, span, err)
				}
			}
		}
	}
}

func TestExamplesInHelp(t *testing.T) {
	for queue := []*cobra.Command{cli.Commands()}; len(queue) > 0; queue = append(queue[1:], queue[0].Commands()...) {
		if example := queue[0].Example; example != "" {
			checkShell(t, block{language: "sh", code: example})
		}
	}
}

func TestWrongCommandLinesAreFound(t *testing.T) {
	for _, line := range []string{"rnu hello", "run --bugdet 1 hello", "keys delete shop", "approve RUN ID more", "runs shwo RUN"} {
		if parse(strings.Fields(line), true) == nil {
			t.Errorf("toolgate %s passed", line)
		}
	}
}
