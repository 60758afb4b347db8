// Command scale measures toolgate's features through each interface, at one size and at ten times
// that size, and prints a Markdown table. Run it in the bench folder, on Linux:
//
//	go run ./scale [-only REGEXP]
//
// A figure is the CPU time or peak memory of a whole process, start-up included. The scripted model
// and the clients are not counted. A process that does not do its work fails the benchmark.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"maps"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"
)

const module = "github.com/toolgate/toolgate"

func main() {
	log.SetFlags(0)
	only := flag.String("only", "", "run the rows whose name matches this regular expression")
	flag.Parse()
	if err := run(*only); err != nil {
		log.Fatal("scale: ", err)
	}
}

func run(only string) error {
	match, err := regexp.Compile(only)
	if err != nil {
		return err
	}
	chosen := slices.DeleteFunc(slices.Clone(jobs), func(j job) bool { return !match.MatchString(j.name) })
	if len(chosen) == 0 {
		return errors.New("nothing to run: -only must match a row, such as Audit")
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	programs, err := os.MkdirTemp("", "toolgate-scale-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(programs)
	build(ctx, programs)

	fmt.Println("| Work | Size | CPU | Peak memory | At 10x: CPU | Peak memory | CPU grew |\n|---|---|--:|--:|--:|--:|--:|")
	for _, j := range chosen {
		if j.size == 0 {
			fmt.Printf("| %s | | %s | | | |\n", j.name, try(ctx, programs, j, 0))
			continue
		}
		small, large := try(ctx, programs, j, j.size), try(ctx, programs, j, 10*j.size)
		fmt.Printf("| %s | %d %s | %s | %s | %.1fx |\n", j.name, j.size, j.unit, small, large, float64(large.cpu)/float64(small.cpu))
	}
	return nil
}

type usage struct {
	cpu     time.Duration
	peakKiB int64
}

func (u usage) String() string {
	return fmt.Sprintf("%.1f ms | %.0f MB", u.cpu.Seconds()*1000, float64(u.peakKiB)*1024/1e6)
}

func build(ctx context.Context, programs string) {
	log.Print("building")
	goCommand := func(dir string, args ...string) string {
		cmd := exec.CommandContext(ctx, "go", args...)
		cmd.Dir, cmd.Stderr = dir, os.Stderr
		return string(must(cmd.Output()))
	}
	// The empty program imports whatever toolgate's own packages import from elsewhere.
	imports := map[string]bool{}
	format := `{{if and .Module .Module.Main}}{{join .Imports " "}}{{end}}`
	for path := range strings.FieldsSeq(goCommand("..", "list", "-deps", "-f", format, "./cmd/toolgate")) {
		if !strings.HasPrefix(path, module) {
			imports[fmt.Sprintf("import _ %q\n", path)] = true
		}
	}
	empty := filepath.Join(programs, "empty.go")
	check(os.WriteFile(empty, []byte("package main\n"+strings.Join(slices.Sorted(maps.Keys(imports)), "")+"func main() {}\n"), 0o666))
	goCommand("..", "build", "-ldflags=-s -w", "-o", programs, empty)
	goCommand("..", "build", "-ldflags=-s -w", "-o", programs, "./cmd/toolgate")
	goCommand(".", "build", "-ldflags=-s -w", "-o", programs, "./scale/meter", "./scale/library")
}

// check panics, so that the large temporary files are still removed.
func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}
