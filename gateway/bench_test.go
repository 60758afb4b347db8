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

// quickAPI answers at once, with a sentence and a call whose id is new, so that each is recorded.
// With a pause, a stream waits after its text.
func quickAPI(b *testing.B, pause func()) string {
	const usage = `"usage":{"input_tokens":500,"output_tokens":60}`
	event := func(kind, rest string) string {
		return fmt.Sprintf("event: %s\ndata: {\"type\":%q%s}\n\n", kind, kind, rest)
	}
	opening := event("message_start", `,"message":{"id":"msg_1","type":"message","role":"assistant","model":"claude-sonnet-5-6","content":[],`+usage+`}`) +
		event("content_block_start", `,"index":0,"content_block":{"type":"text","text":""}`) +
		strings.Repeat(event("content_block_delta", `,"index":0,"delta":{"type":"text_delta","text":"Let me look. "}`), 20) + event("content_block_stop", `,"index":0`)
	closing := event("content_block_start", `,"index":1,"content_block":{"type":"tool_use","id":"toolu_%s","name":"refund","input":{}}`) +
		event("content_block_delta", `,"index":1,"delta":{"type":"input_json_delta","partial_json":"{\"id\":\"A0\",\"amount\":30}"}`) +
		event("content_block_stop", `,"index":1`) + event("message_delta", `,"delta":{"stop_reason":"tool_use"},`+usage) + event("message_stop", "")
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		head := make([]byte, 100)
		io.ReadFull(r.Body, head)
		io.Copy(io.Discard, r.Body)
		if !bytes.Contains(head, []byte(`"stream":true`)) {
			w.Header().Set("Content-Type", "application/json")
			fmt.Fprintf(w, `{"id":"msg_1","type":"message","role":"assistant","model":"claude-sonnet-5-6","content":[{"type":"text","text":"Let me look."},`+
				`{"type":"tool_use","id":"toolu_%s","name":"refund","input":{"id":"A0","amount":30}}],"stop_reason":"tool_use",%s}`, rand.Text(), usage)
			return
		}
		w.Header().Set("Content-Type", "text/event-stream")
		io.WriteString(w, opening)
		if w.(http.Flusher).Flush(); pause != nil {
			pause()
		}
		fmt.Fprintf(w, closing, rand.Text())
	}))
	b.Cleanup(server.Close)
	return server.URL
}

// conversationOf returns a request of about that size, in turns of 2 KB that each look up an order.
func conversationOf(r *rig, size int, s style) *chat {
	c := &chat{rig: r, style: s}
	for i := 0; i == 0 || len(c.body()) < size-1000; i++ {
		c.say(strings.Repeat("Where is my order? ", 10))
		id, input := "toolu_"+rand.Text(), fmt.Sprintf(`{"id":"A%d"}`, i)
		text := strings.Repeat(sentence, 4)
		if s.openAI {
			c.messages = append(c.messages, fmt.Sprintf(`{"role":"assistant","content":"%s","tool_calls":[{"id":%q,"type":"function","function":{"name":"get_order","arguments":%q}}]}`, text, id, input))
		} else {
			c.messages = append(c.messages, fmt.Sprintf(`{"role":"assistant","content":[{"type":"text","text":"%s"},{"type":"tool_use","id":%q,"name":"get_order","input":%s}]}`, text, id, input))
		}
		c.reply = &llm.Reply{Content: llm.Content{llm.ToolUse{ID: id, Name: "get_order"}.Block()}}
		c.answer(fmt.Sprintf(`{"id":"A%d","customer":"c-17","total":40,"notes":"%s"}`, i, strings.Repeat(sentence, 9)))
	}
	return c
}

// pair starts a gateway with a capped key on SQLite, and the bare proxy, in processes of their own.
func pair(b *testing.B, api, contracts string) (r *rig, gate, proxy *process) {
	location := storetest.SQLite(b)
	r = &rig{t: b, store: storetest.Open(b, location)}
	r.key = r.newKey(store.Key{Name: "bench", Budget: spend.Budget{Total: 1_000_000 * spend.Dollar, Day: 100_000 * spend.Dollar}})
	return r, startProcess(b, "gateway", api, "dummy-key", location, contracts), startProcess(b, "proxy", api, "", "", "")
}

type load struct {
	cpu       time.Duration
	latencies []time.Duration
}

func (l *load) add(b *testing.B, r rig, p *process, path, body string, clients, requests int) {
	r.url = p.url
	before, _ := p.use(b)
	latencies := make([]time.Duration, requests)
	var next atomic.Int64
	var group sync.WaitGroup
	for range clients {
		group.Go(func() {
			for i := next.Add(1) - 1; i < int64(requests); i = next.Add(1) - 1 {
				began := time.Now()
				if res := r.send(path, body); !strings.Contains(res.text, "amount") {
					b.Errorf("status %d: %s", res.StatusCode, res.text)
					return
				}
				latencies[i] = time.Since(began)
			}
		})
	}
	group.Wait()
	after, _ := p.use(b)
	l.cpu, l.latencies = l.cpu+after-before, append(l.latencies, latencies...)
}

func (l *load) percentile(p int) float64 {
	slices.Sort(l.latencies)
	return float64(l.latencies[len(l.latencies)*p/100]) / float64(time.Millisecond)
}

// BenchmarkOverhead sets the gateway's CPU time against the bare proxy's, in alternating rounds.
func BenchmarkOverhead(b *testing.B) {
	for _, clients := range []int{32, 1} {
		for _, kb := range []int{2, 200} {
			for _, route := range []string{"claude", "claude streamed", "claude contracts", "openai", "openai contracts"} {
				b.Run(fmt.Sprintf("clients=%d/%dKB/%s", clients, kb, route), func(b *testing.B) {
					name, withContracts := strings.CutSuffix(route, " contracts")
					r, gate, proxy := pair(b, quickAPI(b, nil), map[bool]string{true: "testdata/shop.ape"}[withContracts])
					c := conversationOf(r, kb*1000, styles[name])
					path, body, round := c.path(), c.body(), 40*min(clients, 8)
					var ours, floor load
					new(load).add(b, *r, gate, path, body, clients, round)
					new(load).add(b, *r, proxy, path, body, clients, round)
					for b.Loop() {
						ours.add(b, *r, gate, path, body, clients, round)
						floor.add(b, *r, proxy, path, body, clients, round)
					}
					b.ReportMetric(0, "ns/op")
					b.ReportMetric(float64(ours.cpu)/float64(floor.cpu), "cpu-ratio")
					b.ReportMetric(float64(ours.cpu.Microseconds())/float64(len(ours.latencies)), "cpu-us")
					b.ReportMetric(float64(floor.cpu.Microseconds())/float64(len(floor.latencies)), "proxy-cpu-us")
					for _, p := range []int{50, 99} {
						b.ReportMetric(ours.percentile(p)-floor.percentile(p), "added-p"+strconv.Itoa(p)+"-ms")
					}
				})
			}
		}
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
	c := conversationOf(r, 2000, style{stream: true})
	for b.Loop() {
		arrived.Add(streams)
		new(load).add(b, *r, gate, c.path(), c.body(), streams, streams)
	}
	_, peak := gate.use(b)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(peak)/1024, "MiB")
}
