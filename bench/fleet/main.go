// Command fleet puts the gateway under load, on SQLite and on a PostgreSQL server that is 2 ms away.
// Run it in the bench folder, on Linux, with TOOLGATE_TEST_POSTGRES set to a server on the same machine:
//
//	go run ./fleet [-only REGEXP] [-time 10s] [-warm-up 2s] [-turns 5] [-toolgate BINARY]
//
// Every client uses one key with one cap. It holds conversations in which the model calls a tool in
// each turn, and sends each request to the next instance. The clients, the scripted model and the delay
// share the machine with the gateways and the database, so each row says where the CPU time went.
package main

import (
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"time"
)

var (
	only     = flag.String("only", "", "run the trials whose name matches: rate, slow, lone or size")
	duration = flag.Duration("time", 10*time.Second, "how long to measure each row")
	warmUp   = flag.Duration("warm-up", 2*time.Second, "how long the load runs before each row is measured")
	turns    = flag.Int("turns", 5, "the requests in a conversation")
	binary   = flag.String("toolgate", "", "the binary to measure, instead of building one")
)

const distance = 2 * time.Millisecond

func main() {
	log.SetFlags(0)
	if len(os.Args) == 4 && os.Args[1] == floorCommand {
		serveFloor(os.Args[2], os.Getenv("ANTHROPIC_BASE_URL"), os.Args[3] == syncingProxy)
	}
	flag.Parse()
	match := must(regexp.Compile(*only))
	if *binary == "" {
		folder := must(os.MkdirTemp("", "toolgate-fleet-"))
		defer os.RemoveAll(folder)
		*binary = filepath.Join(folder, "toolgate")
		build := exec.Command("go", "build", "-o", *binary, "./cmd/toolgate")
		build.Dir, build.Stderr = "..", os.Stderr
		check(build.Run())
	}
	for _, trial := range []struct {
		name string
		run  func()
	}{{"rate", rate}, {"slow", slow}, {"lone", lone}, {"size", size}} {
		if match.MatchString(trial.name) {
			trial.run()
		}
	}
}

func rate() {
	heading("256 clients and a model that answers at once")
	local := row("one instance, SQLite", setup{instances: 1, clients: 256})
	fleet := row("four instances, PostgreSQL", setup{instances: 4, postgres: true, clients: 256})
	fmt.Printf("\nThe fleet has %.0f%% of the rate on SQLite.\n", 100*fleet.rate()/local.rate())
}

func slow() {
	heading("1,000 clients, a model that takes 500 ms, and an all_calls rule on distinct orders")
	s := setup{clients: 1000, modelTime: 500 * time.Millisecond}
	direct := row("no gateway", s)
	s.instances, s.postgres, s.refunds = 4, true, true
	fleet := row("four instances, PostgreSQL", s)
	fmt.Printf("\nThe fleet has %.0f%% of the rate with no gateway.\n", 100*fleet.rate()/direct.rate())
}

func lone() {
	heading("One client")
	direct := row("no gateway", setup{clients: 1})
	row(bareProxy, setup{instances: 1, clients: 1, floor: bareProxy})
	floor := row(syncingProxy, setup{instances: 1, clients: 1, floor: syncingProxy})
	local := row("one instance, SQLite", setup{instances: 1, clients: 1})
	row("one instance, PostgreSQL", setup{instances: 1, postgres: true, clients: 1})
	row("four instances, PostgreSQL", setup{instances: 4, postgres: true, clients: 1})
	fmt.Printf("\nOn SQLite the gateway adds %.2f ms to the median, and the proxy that syncs %.2f ms.\n",
		milliseconds(local.median()-direct.median()), milliseconds(floor.median()-direct.median()))
}

// size keeps runs for as long as another row is measured, and gives each a cap of its own.
func size() {
	fmt.Print("\nThe store after each of ten periods of retention, with 16 clients and a model that takes 50 ms\n\n")
	for _, postgres := range []bool{false, true} {
		f := start(setup{instances: 1, postgres: postgres, clients: 16, modelTime: 50 * time.Millisecond, retention: *duration})
		fmt.Print(map[bool]string{false: "SQLite", true: "PostgreSQL"}[postgres], ", KB:")
		requests := 0
		for range 10 {
			requests += len(f.load(time.Now(), time.Now().Add(*duration)))
			fmt.Print(" ", f.store.bytes()/1000)
		}
		fmt.Printf(" (%d requests)\n", requests)
		f.stop()
	}
}

func heading(title string) {
	fmt.Printf("\n%s\n\n| | Requests a second | Median ms | Round trips | CPU µs: gateways | database | load | Machine idle |\n|---|--:|--:|--:|--:|--:|--:|--:|\n", title)
}

// row prints its round trips and CPU times for one request.
func row(name string, s setup) measurement {
	f := start(s)
	defer f.stop()
	m := f.measure()
	n := float64(len(m.latencies))
	each := func(cpu time.Duration) float64 { return float64(cpu.Microseconds()) / n }
	fmt.Printf("| %s | %.0f | %.2f | %.2f | %.0f | %.0f | %.0f | %.0f%% |\n", name, m.rate(), milliseconds(m.median()),
		float64(m.roundTrips)/n, each(m.gateways), each(m.database), each(m.load), 100*float64(m.idle)/float64(m.machine))
	return m
}

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1000 }

// check panics, so that the deferred calls still stop the gateways.
func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}
