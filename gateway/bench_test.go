//go:build linux

package gateway_test

import (
	"bufio"
	"bytes"
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"regexp"
	"runtime/pprof"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/toolgate/toolgate/internal/storetest"
	"github.com/toolgate/toolgate/internal/wire"
	"github.com/toolgate/toolgate/llm"
	"github.com/toolgate/toolgate/spend"
	"github.com/toolgate/toolgate/store"
)

// bareProxy is the floor. It keeps its connections as the gateway does.
func bareProxy(upstream string) http.Handler {
	target, _ := url.Parse(upstream)
	proxy := &httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(target) }, Transport: wire.Client().Transport}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// Or a quick reply closes the request's body under the transport, which then drops the stream.
		must(http.NewResponseController(w).EnableFullDuplex())
		proxy.ServeHTTP(w, r)
	})
}

// reportUse prints the process's CPU time in nanoseconds and its peak memory in KiB, for each line of stdin.
func reportUse(role string) {
	if path := os.Getenv("GATEWAY_TEST_PROFILE"); path != "" && role == "gateway" {
		file, err := os.Create(path)
		must(err)
		must(pprof.StartCPUProfile(file))
		defer pprof.StopCPUProfile()
	}
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		status, _ := os.ReadFile("/proc/self/status")
		var use syscall.Rusage
		must(syscall.Getrusage(syscall.RUSAGE_SELF, &use))
		fmt.Println(use.Utime.Nano()+use.Stime.Nano(), string(regexp.MustCompile(`VmHWM:\s*(\d+)`).FindSubmatch(status)[1]))
	}
}

func (p *process) use(b *testing.B) (cpu time.Duration, peakKiB int) {
	fmt.Fprintln(p.in)
	_, err := fmt.Fscanln(p.out, &cpu, &peakKiB)
	ok(b, err)
	return cpu, peakKiB
}

const sentence = `The parcel left the depot on Monday, and the customer says \"it never came\".\n`

// order matches the end of a user's message, which tells quickAPI what to call.
var order = regexp.MustCompile(`Please (\w+) (A\d+)\.`)

func inputFor(tool, id string) string {
	if tool == "refund" {
		return fmt.Sprintf(`{"id":%q,"amount":30}`, id)
	}
	return fmt.Sprintf(`{"id":%q}`, id)
}

// quickAPI answers at once, with some text and the call that it is asked for, under a new id.
// With a pause, a stream waits after its text.
func quickAPI(b *testing.B, pause func()) string {
	const usage = `"usage":{"input_tokens":500,"output_tokens":60}`
	const message = `{"id":"msg_1","type":"message","role":"assistant","model":"claude-sonnet-5-6",`
	event := func(kind, rest string) string {
		return fmt.Sprintf("event: %s\ndata: {\"type\":%q%s}\n\n", kind, kind, rest)
	}
	opening := event("message_start", `,"message":`+message+`"content":[],`+usage+`}`) +
		event("content_block_start", `,"index":0,"content_block":{"type":"text","text":""}`) +
		strings.Repeat(event("content_block_delta", `,"index":0,"delta":{"type":"text_delta","text":"Let me look at it. "}`), 20) +
		event("content_block_stop", `,"index":0`)
	closing := event("content_block_start", `,"index":1,"content_block":{"type":"tool_use","id":"toolu_%s","name":%q,"input":{}}`) +
		event("content_block_delta", `,"index":1,"delta":{"type":"input_json_delta","partial_json":%q}`) +
		event("content_block_stop", `,"index":1`) + event("message_delta", `,"delta":{"stop_reason":"tool_use"},`+usage) + event("message_stop", "")
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		head := make([]byte, 200)
		io.ReadFull(r.Body, head)
		io.CopyN(io.Discard, r.Body, r.ContentLength-350)
		tail, _ := io.ReadAll(r.Body)
		asked := order.FindStringSubmatch(string(tail))
		tool, input := asked[1], inputFor(asked[1], asked[2])
		if bytes.Contains(head, []byte(`"stream":true`)) {
			w.Header().Set("Content-Type", "text/event-stream")
			io.WriteString(w, opening)
			if w.(http.Flusher).Flush(); pause != nil {
				pause()
			}
			fmt.Fprintf(w, closing, rand.Text(), tool, input)
			return
		}
		thinking := ""
		if bytes.Contains(head, []byte("adaptive")) || bytes.Contains(tail, []byte("adaptive")) {
			thinking = fmt.Sprintf(`{"type":"thinking","thinking":"%s","signature":"%s"},`, sentence, strings.Repeat("c2ln", 80))
		}
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, message+`"content":[%s{"type":"text","text":"%s"},{"type":"tool_use","id":"toolu_%s","name":%q,"input":%s}],"stop_reason":"tool_use",%s}`,
			thinking, strings.Repeat(sentence, 4), rand.Text(), tool, input, usage)
	}))
	b.Cleanup(server.Close)
	return server.URL
}

// A customer's conversation grows by turns of 2 KB, each with a call and its result.
type customer struct {
	*chat
	looked int
}

func (c *customer) size() (bytes int) {
	for _, message := range c.messages {
		bytes += len(message)
	}
	return bytes
}

func (c *customer) ask(tool string, n int) {
	c.say(fmt.Sprintf("%sPlease %s A%d.", strings.Repeat("Where is my order? ", 10), tool, n))
}

// lookUpUntil adds turns until the next request will have about that size. If they are imported,
// the gateway does not see them, and so has not delivered their calls.
func (c *customer) lookUpUntil(size int, imported bool) {
	for ; c.looked == 0 || c.size() < size-1500; c.looked++ {
		id := fmt.Sprintf("A%d", c.looked)
		if c.ask("get_order", c.looked); imported {
			use := llm.ToolUse{ID: "toolu_" + rand.Text(), Name: "get_order", Input: []byte(inputFor("get_order", id))}
			c.hear(&llm.Reply{Content: llm.Content{llm.Block(`{"type":"text","text":"` + strings.Repeat(sentence, 4) + `"}`), use.Block()}})
		} else {
			c.next()
		}
		c.answer(fmt.Sprintf(`{"id":%q,"customer":"c-17","total":40,"notes":"%s"}`, id, strings.Repeat(sentence, 9)))
	}
}

// pair starts a gateway with a capped key on SQLite, and the bare proxy, in processes of their own.
func pair(b *testing.B, api, contracts string) (r *rig, gate, proxy *process) {
	location := storetest.SQLite(b)
	gate = startProcess(b, "gateway", api, "dummy-key", location, contracts)
	r = &rig{t: b, store: storetest.Open(b, location), url: gate.url}
	r.key = r.newKey(store.Key{Name: "bench", Budget: spend.Budget{Total: 1_000_000 * spend.Dollar, Day: 100_000 * spend.Dollar}})
	return r, gate, startProcess(b, "proxy", api, "", "", "")
}

// inParallel has that many clients share n jobs.
func inParallel(clients, n int, job func(i int)) {
	var next atomic.Int64
	var group sync.WaitGroup
	for range clients {
		group.Go(func() {
			for i := int(next.Add(1) - 1); i < n; i = int(next.Add(1) - 1) {
				job(i)
			}
		})
	}
	group.Wait()
}

// A load is the requests that went through one process, and what they cost.
type load struct {
	*rig
	process *process
	cpu     time.Duration

	mu        sync.Mutex
	latencies []time.Duration
}

func loadOn(p *process, r rig) *load {
	r.url = p.url
	return &load{rig: &r, process: p}
}

func (l *load) measure(b *testing.B, clients, n int, job func(i int)) {
	before, _ := l.process.use(b)
	inParallel(clients, n, job)
	after, _ := l.process.use(b)
	l.cpu += after - before
}

func (l *load) refund(path, body string) (answer string) {
	began := time.Now()
	answer = l.send(path, body).want(l.t, http.StatusOK, "amount").text
	took := time.Since(began)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.latencies = append(l.latencies, took)
	return answer
}

func (l *load) percentile(p int) float64 {
	slices.Sort(l.latencies)
	return float64(l.latencies[len(l.latencies)*p/100]) / float64(time.Millisecond)
}

// BenchmarkOverhead sets the gateway's CPU time against the bare proxy's, in alternating rounds.
// Each request is the next turn of a conversation, so none is sent to the gateway twice.
func BenchmarkOverhead(b *testing.B) {
	for _, clients := range []int{32, 1} {
		for _, kb := range []int{2, 200} {
			for _, route := range []string{"claude", "claude streamed", "claude contracts", "claude imported",
				"openai", "openai contracts", "openai thinking", "openai contracts imported"} {
				b.Run(fmt.Sprintf("clients=%d/%dKB/%s", clients, kb, route), func(b *testing.B) { overhead(b, clients, kb*1000, route) })
			}
		}
	}
}

func overhead(b *testing.B, clients, size int, route string) {
	has := func(word string) bool { return strings.Contains(route, word) }
	r, gate, proxy := pair(b, quickAPI(b, nil), map[bool]string{true: "testdata/shop.ape"}[has("contracts")])
	customers, turns := make([]*customer, 320/max(8/clients, 1)), 1
	if size > 10_000 {
		customers, turns = customers[:clients], 20
	}
	ours, floor := loadOn(gate, *r), loadOn(proxy, *r)
	for b.Loop() {
		inParallel(32, len(customers), func(i int) {
			c := &chat{rig: r, style: style{openAI: has("openai"), stream: has("streamed")}}
			if has("thinking") {
				c.fields = map[string]string{"thinking": `{"type":"adaptive"}`}
			}
			customers[i] = &customer{chat: c}
			customers[i].lookUpUntil(size-400*(turns-1), has("imported"))
		})
		bodies := make([][]string, len(customers))
		ours.measure(b, clients, len(customers), func(i int) {
			c := customers[i]
			for oldest := range turns { // a contract reads all of the history to find that order
				c.ask("refund", oldest)
				bodies[i] = append(bodies[i], c.body())
				c.hear(c.parse(ours.refund(c.path(), bodies[i][oldest]))).answer("Refunded.")
			}
		})
		floor.measure(b, clients, len(customers), func(i int) {
			for _, body := range bodies[i] {
				floor.refund(customers[i].path(), body)
			}
		})
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(ours.cpu)/float64(floor.cpu), "cpu-ratio")
	b.ReportMetric(float64(ours.cpu.Microseconds())/float64(len(ours.latencies)), "cpu-us")
	b.ReportMetric(float64(floor.cpu.Microseconds())/float64(len(floor.latencies)), "proxy-cpu-us")
	for _, p := range []int{50, 99} {
		b.ReportMetric(ours.percentile(p)-floor.percentile(p), "added-p"+strconv.Itoa(p)+"-ms")
	}
}

// BenchmarkOpenStreams reports the peak resident memory of the process with 1,000 streams open.
func BenchmarkOpenStreams(b *testing.B) {
	const streams = 1000
	var arrived sync.WaitGroup
	r, gate, _ := pair(b, quickAPI(b, func() {
		arrived.Done()
		arrived.Wait()
	}), "testdata/shop.ape")
	c := &customer{chat: &chat{rig: r, style: style{stream: true}}}
	c.lookUpUntil(2000, true)
	c.ask("refund", 0)
	body, open := c.body(), loadOn(gate, *r)
	for b.Loop() {
		arrived.Add(streams)
		inParallel(streams, streams, func(int) { open.refund(c.path(), body) })
	}
	_, peak := gate.use(b)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(peak)/1024, "MiB")
}
