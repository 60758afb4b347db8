package main

import (
	"bytes"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/toolgate/toolgate/bench/internal/workload"
)

// A server plays the model's side of a workload. Unlike toolgatetest it never parses a request and
// has its replies ready, so that it takes little of the machine from the driver being timed.
type server struct {
	*httptest.Server
	workload    workload.Workload
	replies     [][]event // by turn
	resultMarks int       // in one tool result
	buffers     sync.Pool
	complete    atomic.Int64 // requests that held every tool result that they should
}

type event struct {
	wait time.Duration
	data []byte
}

func startServer(w workload.Workload) *server {
	s := &server{workload: w, resultMarks: strings.Count(w.Result(), workload.ResultMark)}
	s.buffers.New = func() any { return new(bytes.Buffer) }
	for turn := range w.Turns {
		s.replies = append(s.replies, reply(w, turn))
	}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /ping", func(http.ResponseWriter, *http.Request) {})
	mux.HandleFunc("POST /v1/messages", s.answer)
	s.Server = httptest.NewUnstartedServer(mux)
	if w.TLS {
		s.EnableHTTP2 = true
		s.StartTLS()
	} else {
		s.Start()
	}
	return s
}

func (s *server) certificatePEM() string {
	if !s.workload.TLS {
		return ""
	}
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: s.Certificate().Raw}))
}

func (s *server) answer(w http.ResponseWriter, r *http.Request) {
	turn := s.read(r)
	time.Sleep(s.workload.Latency)
	w.Header().Set("Content-Type", "text/event-stream")
	for _, e := range s.replies[min(turn, len(s.replies)-1)] {
		if e.wait > 0 {
			w.(http.Flusher).Flush()
			time.Sleep(e.wait)
		}
		w.Write(e.data)
	}
	w.(http.Flusher).Flush()
}

// read returns the turn that a request asks for: the one after the message that its thread names,
// or else the one after the results that it holds.
func (s *server) read(r *http.Request) (turn int) {
	buf := s.buffers.Get().(*bytes.Buffer)
	defer s.buffers.Put(buf)
	buf.Reset()
	buf.ReadFrom(r.Body)
	body := buf.Bytes()

	results := bytes.Count(body, []byte(`"tool_use_id"`))
	turn = results / s.workload.Calls
	if _, rest, ok := bytes.Cut(body, []byte(`"previous_message_id":"msg_`)); ok {
		id, _, _ := bytes.Cut(rest, []byte(`"`))
		previous, _ := strconv.Atoi(string(id))
		turn, results = previous+1, s.workload.Calls
	}
	if bytes.Count(body, []byte(workload.ResultMark)) == results*s.resultMarks {
		s.complete.Add(1)
	}
	return turn
}

func reply(w workload.Workload, turn int) (events []event) {
	add := func(wait time.Duration, kind, format string, args ...any) {
		data := fmt.Appendf(nil, "event: %s\ndata: {\"type\":%q%s}\n\n", kind, kind, fmt.Sprintf(format, args...))
		events = append(events, event{wait, data})
	}
	add(0, "message_start", `,"message":{"id":"msg_%d","type":"message","role":"assistant","model":"claude-sonnet-5-5",`+
		`"stop_sequence":null,"usage":{"input_tokens":100,"cache_creation_input_tokens":0,"cache_read_input_tokens":0,`+
		`"output_tokens":1},"content":[],"stop_reason":null}`, turn)
	add(0, "content_block_start", `,"index":0,"content_block":{"type":"text","text":""}`)
	for range w.Deltas {
		add(0, "content_block_delta", `,"index":0,"delta":{"type":"text_delta","text":%q}`, workload.Delta)
	}
	add(0, "content_block_stop", `,"index":0`)

	stop, calls := "tool_use", w.Calls
	if turn == w.Turns-1 {
		stop, calls = "end_turn", 0
	}
	for call := range calls {
		const size = len(workload.Delta)
		input := fmt.Sprintf(`{"city":"Paris %d","units":"c","days":3,"id":%d,"tags":["rain","wind"],"note":"%s"}`,
			turn, call, strings.Repeat("x", w.InputBytes))
		wait := w.CallTime / time.Duration((len(input)+size-1)/size)
		add(0, "content_block_start", `,"index":%d,"content_block":{"type":"tool_use","id":"toolu_%d_%d","name":"tool_%d","input":{}}`,
			call+1, turn, call, call)
		for i := 0; i < len(input); i += size {
			add(wait, "content_block_delta", `,"index":%d,"delta":{"type":"input_json_delta","partial_json":%q}`,
				call+1, input[i:min(i+size, len(input))])
		}
		add(0, "content_block_stop", `,"index":%d`, call+1)
	}
	add(0, "message_delta", `,"delta":{"stop_reason":%q,"stop_sequence":null},"usage":{"output_tokens":50}`, stop)
	add(0, "message_stop", "")
	return events
}
