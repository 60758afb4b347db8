// Command bench times toolgate beside other Go tool loops and prints a Markdown table. Run it in
// this folder, on Linux:
//
//	go run . [-only REGEXP] [-reps N]
//	go run . -only W1 -cpuprofile cpu.out && go tool pprof -top cpu.out
//	go run . -only W4 -reps 1 -driver floor -memprofile heap.out && go tool pprof -top heap.out
//
// Each run of a driver is a process of its own with an empty environment, and the drivers take
// turns so that noise falls on all alike. A driver that does other work than the workload
// prescribes fails the benchmark.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/toolgate/toolgate/bench/internal/workload"
)

// A driver is a program that runs a workload on one library.
type driver struct {
	name        string
	module, pkg string // folders: the module's, and the package's within it
	args        []string
	peer        bool
}

var (
	toolgate = driver{name: "toolgate", module: ".", pkg: "./drivers/toolgate"}
	floor    = driver{name: "floor", module: ".", pkg: "./drivers/floor"}

	// Fantasy and eino have a module of their own, so that nothing else has to fetch or build them.
	allDrivers = []driver{
		toolgate,
		{name: "SDK", module: ".", pkg: "./drivers/sdk", peer: true},
		{name: "SDK, no thread", module: ".", pkg: "./drivers/sdk", args: []string{"-thread=false"}, peer: true},
		{name: "fantasy", module: "peers", pkg: "./fantasy", peer: true},
		{name: "eino", module: "peers", pkg: "./eino", peer: true},
		floor,
	}
)

func main() {
	log.SetFlags(0)
	only := flag.String("only", "", "run the workloads whose id matches this regular expression")
	reps := flag.Int("reps", 3, "runs of each driver; the median is reported")
	cpu := flag.String("cpuprofile", "", "run one driver alone, and write its CPU profile over all runs to this file")
	heap := flag.String("memprofile", "", "the same for what is live as the first conversation ends, summed over all runs")
	name := flag.String("driver", toolgate.name, "the driver to profile")
	flag.Parse()
	p := profile{"-cpuprofile", *cpu, *name}
	if *heap != "" {
		p.flag, p.file = "-memprofile", *heap
	}
	if *cpu != "" && *heap != "" {
		log.Fatal("bench: give -cpuprofile or -memprofile, since taking one disturbs the other")
	}
	if err := run(*only, *reps, p); err != nil {
		log.Fatal("bench: ", err)
	}
}

// A profile is asked of one driver with a flag. There is none if file is empty.
type profile struct{ flag, file, driver string }

func run(only string, reps int, p profile) error {
	match, err := regexp.Compile(only)
	if err != nil {
		return err
	}
	workloads := slices.DeleteFunc(slices.Clone(workload.All), func(w workload.Workload) bool { return !match.MatchString(w.ID) })
	if len(workloads) == 0 || reps < 1 {
		return errors.New("nothing to run: -only must match a workload, such as W2, and -reps must be at least 1")
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	dir, err := os.MkdirTemp("", "toolgate-bench-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)

	r := &runner{dir: dir, drivers: allDrivers, reps: reps, profile: p}
	if p.file != "" {
		r.drivers = slices.DeleteFunc(slices.Clone(allDrivers), func(d driver) bool { return d.name != p.driver })
		if len(r.drivers) == 0 {
			return fmt.Errorf("no driver is called %q: give a column of the table, such as floor", p.driver)
		}
	}
	if err := r.build(ctx); err != nil {
		return err
	}
	var rows []row
	for _, w := range workloads {
		log.Print("running ", w.ID)
		measured, err := r.measure(ctx, w)
		if err != nil {
			return err
		}
		rows = append(rows, measured...)
	}
	fmt.Print(table(r.drivers, rows))
	if p.file != "" {
		return goCommand(ctx, ".", append([]string{"tool", "pprof", "-proto", "-output", p.file}, r.profiles...)...)
	}
	return nil
}

type runner struct {
	dir      string // for binaries and profiles
	drivers  []driver
	reps     int
	profile  profile
	profiles []string
}

func (r *runner) binary(d driver) string { return filepath.Join(r.dir, path.Base(d.pkg)) }

func (r *runner) build(ctx context.Context) error {
	log.Print("building the drivers")
	for _, d := range r.drivers {
		if err := goCommand(ctx, d.module, "build", "-o", r.binary(d), d.pkg); err != nil {
			return err
		}
	}
	return nil
}

func goCommand(ctx context.Context, dir string, args ...string) error {
	cmd := exec.CommandContext(ctx, "go", args...)
	cmd.Dir, cmd.Stderr = dir, os.Stderr
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("go %s: %w", strings.Join(args, " "), err)
	}
	return nil
}

func (r *runner) measure(ctx context.Context, w workload.Workload) ([]row, error) {
	srv := startServer(w)
	defer srv.Close()
	reports := map[string][]workload.Report{}
	for range r.reps {
		for _, d := range r.drivers {
			report, err := r.drive(ctx, d, srv)
			if err != nil {
				return nil, fmt.Errorf("%s on %s: %w", d.name, w.ID, err)
			}
			reports[d.name] = append(reports[d.name], report)
		}
	}
	var rows []row
	for _, measure := range w.Measures {
		rows = append(rows, newRow(w, measure, reports))
	}
	return rows, nil
}

func (r *runner) drive(ctx context.Context, d driver, srv *server) (report workload.Report, err error) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Minute)
	defer cancel()
	w := srv.workload
	args := append([]string{"-workload", w.ID, "-url", srv.URL, "-cert", srv.certificatePEM()}, d.args...)
	if r.profile.file != "" {
		file := filepath.Join(r.dir, fmt.Sprintf("%d.pprof", len(r.profiles)))
		r.profiles, args = append(r.profiles, file), append(args, r.profile.flag, file)
	}
	cmd := exec.CommandContext(ctx, r.binary(d), args...)
	cmd.Env = []string{"HOME=" + r.dir} // or a library could find the user's saved login
	cmd.Dir, cmd.Stderr = r.dir, os.Stderr
	output, err := cmd.Output()
	if err != nil {
		return report, err
	}
	if err := json.Unmarshal(output, &report); err != nil {
		return report, err
	}
	if report.Work != w.Work() {
		return report, fmt.Errorf("did %+v, and should have done %+v", report.Work, w.Work())
	}
	if got, want := srv.complete.Swap(0), w.Workers*w.Repeat*w.Turns; got != int64(want) {
		return report, fmt.Errorf("sent %d requests with all their tool results, and should have sent %d", got, want)
	}
	return report, nil
}
