// Package workload describes the conversations that every driver is timed on.
package workload

import (
	"strings"
	"time"
)

// A Workload is a number of identical conversations.
type Workload struct {
	ID, Title string

	Workers, Repeat int // conversations at once, and one after another in each worker
	Tools           int // offered
	Turns           int // replies in a conversation; all but the last call tools
	Calls           int // in a turn
	Deltas          int // of text in a reply
	InputBytes      int // of padding in a call's input
	ResultBytes     int

	Stored bool // toolgate records in SQLite, under a budget; the others still have neither

	TLS       bool            // with HTTP/2
	Latency   time.Duration   // before each reply
	CallTime  time.Duration   // that a call takes to stream
	ToolTimes []time.Duration // that the tools take, by the call's position

	Measures []Measure
}

// A Measure is a figure of which less is better.
type Measure string

// The measures.
const (
	CPU    Measure = "CPU ms"
	Memory Measure = "peak MiB"
	Wall   Measure = "wall ms"
)

// Delta is the text of one delta. Inputs stream in pieces of the same size.
const Delta = "lorem ipsum dolor s "

const ms = time.Millisecond

// All lists the workloads.
var All = []Workload{
	{ID: "W1", Title: "500 conversations of 2 turns", Measures: []Measure{CPU},
		Workers: 1, Repeat: 500, Tools: 3, Turns: 2, Calls: 1, Deltas: 10, ResultBytes: 100},
	{ID: "W2", Title: "100 turns, 20 tools", Measures: []Measure{CPU},
		Workers: 1, Repeat: 1, Tools: 20, Turns: 100, Calls: 1, Deltas: 10, ResultBytes: 2048},
	{ID: "W2-tls", Title: "the same over TLS", Measures: []Measure{CPU},
		Workers: 1, Repeat: 1, Tools: 20, Turns: 100, Calls: 1, Deltas: 10, ResultBytes: 2048, TLS: true},
	{ID: "W2-sqlite", Title: "the same, toolgate on SQLite with a budget", Measures: []Measure{CPU},
		Workers: 1, Repeat: 1, Tools: 20, Turns: 100, Calls: 1, Deltas: 10, ResultBytes: 2048, Stored: true},
	{ID: "W3-text", Title: "5,000 text deltas", Measures: []Measure{CPU},
		Workers: 1, Repeat: 1, Tools: 3, Turns: 1, Calls: 1, Deltas: 5000, ResultBytes: 100},
	{ID: "W3-input", Title: "a 100 KB tool input", Measures: []Measure{CPU},
		Workers: 1, Repeat: 1, Tools: 3, Turns: 2, Calls: 1, Deltas: 1, ResultBytes: 100, InputBytes: 100_000},
	{ID: "W4", Title: "1,000 runs at once", Measures: []Measure{CPU, Memory},
		Workers: 1000, Repeat: 1, Tools: 3, Turns: 10, Calls: 1, Deltas: 10, ResultBytes: 512, Latency: 50 * ms},
	{ID: "W5", Title: "4 slow read tools", Measures: []Measure{Wall},
		Workers: 1, Repeat: 1, Tools: 4, Turns: 2, Calls: 4, Deltas: 1, ResultBytes: 100,
		CallTime: 200 * ms, ToolTimes: []time.Duration{800 * ms, 600 * ms, 400 * ms, 200 * ms}},
}

// ResultMark recurs throughout a tool's result, and nowhere else in a request.
const ResultMark = "light"

// Result returns what every tool answers.
func (w Workload) Result() string {
	const line = "day 3: 18 C, \"" + ResultMark + "\" rain\n"
	return strings.Repeat(line, w.ResultBytes/len(line)+1)[:w.ResultBytes]
}

// Work counts what a driver did, as its tools and its reader of text saw it.
type Work struct{ ToolRuns, TextBytes, InputBytes int64 }

// Work returns what a driver must do.
func (w Workload) Work() Work {
	conversations := w.Workers * w.Repeat
	runs := conversations * (w.Turns - 1) * w.Calls
	return Work{int64(runs), int64(conversations * w.Turns * w.Deltas * len(Delta)), int64(runs * w.InputBytes)}
}

// A Report is what a driver prints, as JSON.
type Report struct {
	Work    Work
	Figures map[Measure]float64
}
