// Package harness is what every driver shares: the prompt, the tool, the HTTP client and the meters.
package harness

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"flag"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"runtime"
	"runtime/pprof"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/toolgate/toolgate/bench/internal/workload"
)

// What every driver sends.
const (
	Key         = "dummy"
	Model       = "claude-sonnet-5-5"
	MaxTokens   = 4096
	System      = "You are a careful assistant. Use the tools to answer."
	Prompt      = "What is the weather in Paris?"
	Description = "Look up the forecast for a city. Returns one line per day with temperature, rain and wind."
)

// Input is every tool's input. Fantasy reads the description and enum tags, the others jsonschema.
type Input struct {
	City  string   `json:"city" jsonschema:"required,description=City name" description:"City name"`
	Units string   `json:"units" jsonschema:"required,enum=c,enum=f,description=Temperature units" description:"Temperature units" enum:"c,f"`
	Days  int      `json:"days" jsonschema:"required,minimum=1,maximum=14,description=Days ahead" description:"Days ahead"`
	ID    int64    `json:"id,omitempty" jsonschema:"description=Station id" description:"Station id"`
	Tags  []string `json:"tags,omitempty" jsonschema:"description=Topics to include" description:"Topics to include"`
	Note  string   `json:"note,omitempty" jsonschema:"description=Free text" description:"Free text"`
}

// Schema is the JSON Schema of Input.
const Schema = `{"type":"object","additionalProperties":false,"required":["city","units","days"],"properties":{` +
	`"city":{"type":"string","description":"City name"},` +
	`"units":{"type":"string","enum":["c","f"],"description":"Temperature units"},` +
	`"days":{"type":"integer","minimum":1,"maximum":14,"description":"Days ahead"},` +
	`"id":{"type":"integer","description":"Station id"},` +
	`"tags":{"type":"array","items":{"type":"string"},"description":"Topics to include"},` +
	`"note":{"type":"string","description":"Free text"}}}`

// A Bench is one run of a workload.
type Bench struct {
	workload.Workload
	URL    string
	Client *http.Client

	result             string
	runs, text, inputs atomic.Int64
}

// ToolNames returns the names of the tools to offer.
func (b *Bench) ToolNames() []string {
	names := make([]string, b.Tools)
	for i := range names {
		names[i] = "tool_" + strconv.Itoa(i)
	}
	return names
}

// Text stands for the application consuming a piece of the reply.
func (b *Bench) Text(text string) { b.text.Add(int64(len(text))) }

// Handle is the body of every tool.
func (b *Bench) Handle(_ context.Context, in Input) (string, error) {
	b.runs.Add(1)
	b.inputs.Add(int64(len(in.Note)))
	if b.ToolTimes != nil {
		time.Sleep(b.ToolTimes[in.ID])
	}
	return strings.Clone(b.result), nil // a real tool returns fresh memory
}

// A Conversation runs from the prompt to the final answer.
type Conversation func(context.Context) error

// Main builds a driver with setup, which is not timed, runs the workload and prints a report.
func Main(setup func(*Bench) Conversation) {
	id := flag.String("workload", "", "the workload's id")
	url := flag.String("url", "", "the server's URL, on 127.0.0.1")
	certificate := flag.String("cert", "", "the server's certificate, as PEM")
	profile := flag.String("cpuprofile", "", "write a CPU profile to this file")
	heap := flag.String("memprofile", "", "write a heap profile to this file as the first conversation ends")
	flag.Parse()
	i := slices.IndexFunc(workload.All, func(w workload.Workload) bool { return w.ID == *id })
	if i < 0 {
		log.Fatalf("no workload is called %q", *id)
	}
	b := &Bench{Workload: workload.All[i], URL: *url, Client: newClient(*certificate), result: workload.All[i].Result()}
	Must(b.Client.Get(b.URL + "/ping")).Body.Close() // the first handshake is nobody's work
	converse := setup(b)
	if *heap != "" {
		converse = withHeapProfile(converse, *heap)
	}

	runtime.GC()
	if *profile != "" {
		check(pprof.StartCPUProfile(Must(os.Create(*profile))))
		defer pprof.StopCPUProfile()
	}
	check(json.NewEncoder(os.Stdout).Encode(b.measure(converse)))
}

// withHeapProfile also logs the size of the stacks, which a profile leaves out.
func withHeapProfile(converse Conversation, file string) Conversation {
	runtime.MemProfileRate = 4 << 10
	write := sync.OnceFunc(func() {
		var stats runtime.MemStats
		runtime.ReadMemStats(&stats)
		log.Printf("goroutine stacks: %d MB", stats.StackInuse>>20)
		runtime.GC()
		check(pprof.WriteHeapProfile(Must(os.Create(file))))
	})
	return func(ctx context.Context) error {
		defer write()
		return converse(ctx)
	}
}

func (b *Bench) measure(converse Conversation) workload.Report {
	start, startCPU := time.Now(), cpuTime()
	var wg sync.WaitGroup
	for range b.Workers {
		wg.Go(func() {
			for range b.Repeat {
				check(converse(context.Background()))
			}
		})
	}
	wg.Wait()
	wall, cpu := time.Since(start), cpuTime()-startCPU
	return workload.Report{
		Work: workload.Work{ToolRuns: b.runs.Load(), TextBytes: b.text.Load(), InputBytes: b.inputs.Load()},
		Figures: map[workload.Measure]float64{
			workload.CPU: cpu.Seconds() * 1000, workload.Wall: wall.Seconds() * 1000, workload.Memory: peakMiB(),
		},
	}
}

func newClient(certificate string) *http.Client {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(certificate))
	return &http.Client{Transport: &http.Transport{
		MaxIdleConnsPerHost: 2000,
		ForceAttemptHTTP2:   true,
		TLSClientConfig:     &tls.Config{RootCAs: roots},
		DialContext: func(ctx context.Context, network, addr string) (net.Conn, error) {
			if !strings.HasPrefix(addr, "127.0.0.1:") {
				return nil, fmt.Errorf("refusing to dial %s", addr)
			}
			return new(net.Dialer).DialContext(ctx, network, addr)
		},
	}}
}

func cpuTime() time.Duration {
	var usage syscall.Rusage
	check(syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// peakMiB reads VmHWM, because ru_maxrss would carry the parent's peak across exec.
func peakMiB() float64 {
	_, rest, _ := strings.Cut(string(Must(os.ReadFile("/proc/self/status"))), "VmHWM:")
	return Must(strconv.ParseFloat(strings.Fields(rest)[0], 64)) / 1024
}

// Must returns v, or ends the driver if there is an error.
func Must[T any](v T, err error) T {
	check(err)
	return v
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
