package toolgatetest

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/toolgate/toolgate/internal/retry"
)

const (
	messagesPath = "/v1/messages"
	countPath    = "/v1/messages/count_tokens"
	maxBodyBytes = 32_000_000
)

func (s *Server) serve(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("request-id", s.newID("req"))
	body, err := io.ReadAll(io.LimitReader(r.Body, maxBodyBytes+1))
	if err != nil {
		return // the client left before it had asked anything
	}
	io.Copy(io.Discard, r.Body) // so that the sender of too large a body gets to read the refusal

	req := &Request{Header: r.Header, Body: body, path: r.URL.Path}
	checked, refused := s.admit(r.Method, req)
	if refused != nil {
		s.mu.Lock()
		s.refusals = append(s.refusals, Refusal{refused.status, refused.code, refused.message, body})
		s.mu.Unlock()
		writeFailure(w, refused)
		return
	}
	if req.path == countPath {
		s.count(w, req)
		return
	}
	if err := s.answer(r.Context(), w, checked); err != nil {
		s.report(err)
		writeFailure(w, &failure{status: http.StatusBadRequest, message: "toolgatetest: " + err.Error()})
	}
}

func (s *Server) admit(method string, req *Request) (*checker, *failure) {
	switch {
	case req.Header.Get("x-api-key") != s.Key && req.Header.Get("authorization") != "Bearer "+s.Key:
		return nil, &failure{status: http.StatusUnauthorized, message: "invalid API key"}
	case method != http.MethodPost || req.path != messagesPath && req.path != countPath:
		return nil, &failure{status: http.StatusNotFound, message: "not found: " + method + " " + req.path}
	case len(req.Body) > maxBodyBytes:
		return nil, &failure{status: http.StatusRequestEntityTooLarge, message: "the request exceeds the maximum size of 32 MB"}
	}
	body, ok := decodeObject(req.Body)
	if !ok {
		return nil, &failure{status: http.StatusBadRequest, message: "the request body is not a valid JSON object"}
	}
	c := &checker{server: s, req: req, body: body}
	if c.check(); c.failure != nil {
		return nil, c.failure
	}
	if err := json.Unmarshal(req.Body, req); err != nil {
		return nil, &failure{status: http.StatusBadRequest, message: err.Error()}
	}
	req.InputTokens = c.inputTokens()
	return c, nil
}

func (s *Server) count(w http.ResponseWriter, req *Request) {
	status, body := http.StatusOK, encode(object{"input_tokens": req.InputTokens})
	s.mu.Lock()
	s.requests = append(s.requests, req)
	if len(s.script) > 0 && s.script[0].isCount() {
		status, body = s.script[0].recorded.Status, s.script[0].recorded.Response
		s.script = s.script[1:]
	}
	s.mu.Unlock()
	writeJSON(w, status, body)
}

// answer gives a valid request its reply. It returns an error, with nothing written, if the script is at fault.
func (s *Server) answer(ctx context.Context, w http.ResponseWriter, c *checker) error {
	s.addInFlight(1)
	done := sync.OnceFunc(func() { s.addInFlight(-1) })
	defer done()

	reply, err := s.next(c.req)
	if err != nil {
		return err
	}
	res, err := s.render(reply, c, w.Header().Get("request-id"))
	if err != nil {
		return err
	}
	faults, free, err := res.place(reply.delivery.faults)
	if err != nil {
		return err
	}
	if !free {
		s.mu.Lock()
		c.req.Billed = res.usage
		s.mu.Unlock()
	}
	w.Header().Set("content-type", res.contentType())
	for _, header := range reply.headers {
		w.Header().Set(header[0], header[1])
	}
	res.send(ctx, w, faults, reply.delivery.pace, done)
	return nil
}

func (s *Server) addInFlight(n int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.inFlight += n
	s.peak = max(s.peak, s.inFlight)
}

func (s *Server) next(req *Request) (reply Reply, err error) {
	s.mu.Lock()
	s.requests = append(s.requests, req)
	for len(s.script) > 0 {
		reply, s.script = s.script[0], s.script[1:]
		if !reply.isCount() { // a client need not count where the recorded one did
			s.mu.Unlock()
			return reply, reply.err
		}
	}
	respond := s.respond
	s.mu.Unlock()

	if respond == nil {
		last := req.Messages[len(req.Messages)-1]
		return Reply{}, fmt.Errorf("the script ran out, with no reply to %.300s", encode(last))
	}
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("the script's function panicked: %v", cause)
		}
	}()
	reply = respond(req)
	s.trust(reply)
	return reply, reply.err
}

// place returns the faults by the number of events that go before them, and whether one of them
// puts an error in place of the whole reply.
func (res *response) place(faults []fault) (placed map[int][]fault, free bool, err error) {
	placed = map[int][]fault{}
	for _, f := range faults {
		at := -1
		switch {
		case res.streamed:
			if at, err = f.at.index(res.events); err != nil {
				return nil, false, err
			}
		case f.at != Before() && f.failure == nil:
			at = 1
		}
		placed[at] = append(placed[at], f)
		free = free || f.failure != nil && at <= 0
	}
	return placed, free, nil
}

// send writes the response. It calls done before the last bytes, since a client that has read those
// may send its next request at once.
func (res *response) send(ctx context.Context, w http.ResponseWriter, faults map[int][]fault, pace time.Duration, done func()) {
	flush := http.NewResponseController(w).Flush
	for sent := -1; ; sent++ {
		for _, f := range faults[sent] {
			if !res.inject(ctx, w, f) {
				return
			}
		}
		switch {
		case sent == len(res.events):
			return
		case sent < 0:
			w.WriteHeader(res.status)
		default:
			if pace > 0 && (res.streamed || sent == 0) && retry.Sleep(ctx, pace) != nil {
				return
			}
			if sent == len(res.events)-1 && faults[sent+1] == nil {
				done()
			}
			w.Write(res.events[sent].bytes)
		}
		if (pace > 0 || faults[sent+1] != nil) && flush() != nil {
			return
		}
	}
}

// inject carries out a fault and reports whether the response goes on.
func (res *response) inject(ctx context.Context, w http.ResponseWriter, f fault) bool {
	switch {
	case f.hold != nil:
		if f.hold.pass(ctx) == nil {
			return true
		}
	case f.drop:
		panic(http.ErrAbortHandler)
	case f.failure != nil && res.streamed:
		w.Write(newEvent("error", f.failure.body(w.Header().Get("request-id"))).bytes)
	case f.failure != nil:
		writeFailure(w, f.failure)
	}
	return false
}

func writeFailure(w http.ResponseWriter, f *failure) {
	writeJSON(w, f.status, f.body(w.Header().Get("request-id")))
}

func writeJSON(w http.ResponseWriter, status int, body []byte) {
	w.Header().Set("content-type", "application/json")
	w.WriteHeader(status)
	w.Write(body)
}
