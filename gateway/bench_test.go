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
	"runtime"
	"runtime/pprof"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/toolgate/toolgate/internal/testkit/storetest"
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
// GATEWAY_TEST_PROFILE begins the names of CPU profiles, one for each pair of lines.
func reportUse(role string) {
	profiles := os.Getenv("GATEWAY_TEST_PROFILE")
	for n, lines := 0, bufio.NewScanner(os.Stdin); lines.Scan(); n++ {
		if pprof.StopCPUProfile(); profiles != "" && role == "gateway" && n%2 == 0 {
			file, err := os.Create(profiles + strconv.Itoa(n/2))
			must(err)
			must(pprof.StartCPUProfile(file))
		}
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

// order matches the end of a user's message, which tells quickAPI what to call, and under which id.
var order = regexp.MustCompile(`Please (\w+) (A\d+) as (\w+)\.`)

func callOf(tool, orderID, id string) llm.ToolUse {
	if tool == "refund" {
		return llm.ToolUse{ID: id, Name: tool, Input: fmt.Appendf(nil, `{"id":%q,"amount":30}`, orderID)}
	}
	return llm.ToolUse{ID: id, Name: tool, Input: fmt.Appendf(nil, `{"id":%q}`, orderID)}
}

var remark = llm.Block(`{"type":"text","text":"` + strings.Repeat(sentence, 4) + `"}`)

// quickAPI answers at once, with some text and the call that it is asked for.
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
	closing := event("content_block_start", `,"index":1,"content_block":{"type":"tool_use","id":%q,"name":%q,"input":{}}`) +
		event("content_block_delta", `,"index":1,"delta":{"type":"input_json_delta","partial_json":%q}`) +
		event("content_block_stop", `,"index":1`) + event("message_delta", `,"delta":{"stop_reason":"tool_use"},`+usage) + event("message_stop", "")
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		head := make([]byte, 200)
		io.ReadFull(r.Body, head)
		io.CopyN(io.Discard, r.Body, r.ContentLength-400)
		tail, _ := io.ReadAll(r.Body)
		asked := order.FindStringSubmatch(string(tail))
		call := callOf(asked[1], asked[2], asked[3])
		if bytes.Contains(head, []byte(`"stream":true`)) {
			w.Header().Set("Content-Type", "text/event-stream")
			io.WriteString(w, opening)
			if w.(http.Flusher).Flush(); pause != nil {
				pause()
			}
			fmt.Fprintf(w, closing, call.ID, call.Name, call.Input)
			return
		}
		thinking := ""
		if bytes.Contains(head, []byte("adaptive")) || bytes.Contains(tail, []byte("adaptive")) {
			thinking = fmt.Sprintf(`{"type":"thinking","thinking":"%s","signature":"%s"},`, sentence, strings.Repeat("c2ln", 80))
		}
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, message+`"content":[%s%s,%s],"stop_reason":"tool_use",%s}`, thinking, remark, call.Block(), usage)
	}))
	b.Cleanup(server.Close)
	return server.URL
}

// conversation returns the requests of one, in order. Its turns of 2 KB each look up an order until
// it has about that size. Then come the refunds, from the oldest order on, so that a contract reads
// all of the history to find each.
func conversation(c *chat, size, refunds int) (lookups, refunding []string) {
	turn := func(tool string, n int, result string) (request string) {
		call := callOf(tool, fmt.Sprint("A", n), "toolu_"+rand.Text())
		request = c.say(fmt.Sprintf("%sPlease %s A%d as %s.", strings.Repeat("Where is my order? ", 8), tool, n, call.ID)).body()
		c.hear(&llm.Reply{Content: llm.Content{remark, call.Block()}}).answer(result)
		return request
	}
	for n := 0; n == 0 || len(lookups[n-1])+1800+400*refunds < size; n++ {
		lookups = append(lookups, turn("get_order", n, fmt.Sprintf(`{"id":"A%d","customer":"c-17","total":40,"notes":"%s"}`, n, strings.Repeat(sentence, 9))))
	}
	for n := range refunds {
		refunding = append(refunding, turn("refund", n, "Refunded."))
	}
	return lookups, refunding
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
	process   *process
	cpu       time.Duration
	latencies []time.Duration
}

func loadOn(p *process, r rig) *load {
	r.url = p.url
	return &load{rig: &r, process: p}
}

// add has the clients share the conversations, and send the requests of each in order.
func (l *load) add(b *testing.B, clients int, path string, conversations [][]string) {
	before, _ := l.process.use(b)
	latencies := make([][]time.Duration, len(conversations))
	inParallel(clients, len(conversations), func(i int) {
		for _, body := range conversations[i] {
			began := time.Now()
			l.send(path, body).want(b, http.StatusOK, "amount")
			latencies[i] = append(latencies[i], time.Since(began))
		}
	})
	after, _ := l.process.use(b)
	l.cpu, l.latencies = l.cpu+after-before, append(l.latencies, slices.Concat(latencies...)...)
}

func (l *load) percentile(p int) float64 {
	slices.Sort(l.latencies)
	return float64(l.latencies[len(l.latencies)*p/100]) / float64(time.Millisecond)
}

// BenchmarkOverhead sets the gateway's CPU time against the bare proxy's, in alternating rounds.
// Each request is the next turn of a conversation, so none is sent to the gateway twice. The earlier
// turns have gone through it too, unless the conversation is imported.
func BenchmarkOverhead(b *testing.B) {
	for _, clients := range []int{32, 1} {
		for _, kb := range []int{2, 200} {
			for _, route := range []string{"claude", "claude streamed", "claude contracts", "claude imported",
				"openai", "openai contracts", "openai thinking", "openai contracts imported", "openai streamed",
				"responses", "responses streamed", "responses contracts", "responses thinking"} {
				b.Run(fmt.Sprintf("clients=%d/%dKB/%s", clients, kb, route), func(b *testing.B) { overhead(b, clients, kb*1000, route) })
			}
		}
	}
}

func overhead(b *testing.B, clients, size int, route string) {
	has := func(word string) bool { return strings.Contains(route, word) }
	r, gate, proxy := pair(b, quickAPI(b, nil), map[bool]string{true: "testdata/shop.ape"}[has("contracts")])
	c := chat{rig: r, style: style{openAI: has("openai") || has("responses"), responses: has("responses"), stream: has("streamed")}}
	if has("thinking") {
		c.fields = map[string]string{"thinking": `{"type":"adaptive"}`}
	}
	ours, floor := loadOn(gate, *r), loadOn(proxy, *r)
	for b.Loop() {
		conversations := nextTurns(b, &c, clients, size, has("imported"))
		ours.add(b, clients, c.path(), conversations)
		floor.add(b, clients, c.path(), conversations)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(ours.cpu)/float64(floor.cpu), "cpu-ratio")
	b.ReportMetric(float64(ours.cpu.Microseconds())/float64(len(ours.latencies)), "cpu-us")
	b.ReportMetric(float64(floor.cpu.Microseconds())/float64(len(floor.latencies)), "proxy-cpu-us")
	for _, p := range []int{50, 99} {
		b.ReportMetric(ours.percentile(p)-floor.percentile(p), "added-p"+strconv.Itoa(p)+"-ms")
	}
}

// nextTurns begins conversations of about that size, and returns the further requests of each.
func nextTurns(b *testing.B, c *chat, clients, size int, imported bool) [][]string {
	count, refunds := 40*min(clients, 8), 1
	if size > 10_000 {
		count, refunds = max(clients, 4), 20
	}
	conversations := make([][]string, count)
	inParallel(32, count, func(i int) {
		var lookups []string
		if lookups, conversations[i] = conversation(c.copy(), size, refunds); !imported {
			for _, body := range lookups {
				c.send(c.path(), body).want(b, http.StatusOK, "get_order")
			}
		}
	})
	runtime.GC() // or this process would collect during the first round
	return conversations
}

// BenchmarkResponsesRoute sets that route's CPU time against the chat route's, in alternating rounds on one gateway.
func BenchmarkResponsesRoute(b *testing.B) {
	for _, kb := range []int{2, 200} {
		for _, stream := range []bool{false, true} {
			b.Run(fmt.Sprintf("%dKB/stream=%t", kb, stream), func(b *testing.B) {
				r, gate, _ := pair(b, quickAPI(b, nil), "testdata/shop.ape")
				clients := map[int]int{2: 32, 200: 4}[kb]
				loads := map[bool]*load{false: loadOn(gate, *r), true: loadOn(gate, *r)}
				for b.Loop() {
					for responses, l := range loads {
						c := &chat{rig: r, style: style{openAI: true, responses: responses, stream: stream}}
						l.add(b, clients, c.path(), nextTurns(b, c, clients, kb*1000, false))
					}
				}
				b.ReportMetric(0, "ns/op")
				b.ReportMetric(float64(loads[true].cpu)/float64(loads[false].cpu), "cpu-ratio")
			})
		}
	}
}

// BenchmarkOpenStreams reports the peak resident memory of the process with 1,000 streams open,
// and again once they have been replaced 20 times over.
func BenchmarkOpenStreams(b *testing.B) {
	const streams = 1000
	var arrived sync.WaitGroup
	api := quickAPI(b, func() {
		arrived.Done()
		arrived.Wait()
	})
	for b.Loop() {
		r, gate, _ := pair(b, api, "testdata/shop.ape")
		burst := func() (peakMiB float64) {
			conversations := make([][]string, streams)
			for i := range conversations {
				_, conversations[i] = conversation(&chat{rig: r, style: style{stream: true}}, 2000, 1)
			}
			arrived.Add(streams)
			loadOn(gate, *r).add(b, streams, "/v1/messages", conversations)
			_, peak := gate.use(b)
			return float64(peak) / 1024
		}
		b.ReportMetric(burst(), "MiB")
		for range 19 {
			burst()
		}
		b.ReportMetric(burst(), "sustained-MiB")
	}
	b.ReportMetric(0, "ns/op")
}
