package gateway

import (
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/internal/responses"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/llm"
)

// responsesFormat is OpenAI's Responses API. Each request has its own, since the event for an error
// is numbered like the others of its stream.
type responsesFormat struct {
	openAIFormat
	stream *responses.Stream
}

func (f *responsesFormat) errorEvent(body []byte) []byte { return f.stream.Fail(body) }

func (f *responsesFormat) read(x *exchange, body []byte) (*request, responder, *failure) {
	archive := &responseArchive{x: x, size: len(body)}
	asked, err := responses.ParseRequest(body, archive)
	if err != nil {
		return nil, nil, archive.failureFor(err)
	}
	r := x.translatedRequest(asked.Request)
	asked.AskForSummary()
	r.follows = asked.Follows
	responder := &openAIResponder{x: x, asked: asked.Request, whole: asked.Response}
	if r.stream {
		f.stream = asked.NewStream()
		responder.chunks = f.stream
	}
	if asked.Stores && (x.settings.RecordFull || namesItemsByDefault(x.conn.request)) {
		r.stored = &responseToStore{asked: asked, stream: f.stream, withInput: x.settings.RecordFull}
	}
	return r, responder, nil
}

// namesItemsByDefault reports whether the client is Vercel's SDK, which sends the id of each earlier
// answer in place of its text. Its answers are stored whatever the gateway records, or its defaults
// would fail on their second request. Without the id, which only the client has, they cannot be read.
func namesItemsByDefault(r *http.Request) bool { return strings.Contains(r.UserAgent(), "ai-sdk") }

// A responseToStore is an answer that later requests may name.
type responseToStore struct {
	asked     *responses.Request
	stream    *responses.Stream // nil if the answer is not streamed
	withInput bool
}

// seal returns the record of what the client is given. The receiver may be nil.
func (s *responseToStore) seal(shown llm.Content) *journal.Response {
	if s == nil {
		return nil
	}
	anchor, sealed := s.asked.Seal(shown, s.withInput)
	return &journal.Response{Anchor: anchor, Sealed: sealed}
}

// sealUnfinished is for a stream that failed or was stopped, whose text a client may keep and name all the
// same. It returns nil if there is none.
func (s *responseToStore) sealUnfinished() *journal.Response {
	if s == nil || s.stream == nil || s.stream.Text() == "" {
		return nil
	}
	return s.seal(llm.Content{llm.Text(s.stream.Text())})
}

// A responseArchive finds a key's stored responses for one request. It reads whole runs, since the
// responses of a conversation are nearly always in one.
type responseArchive struct {
	x        *exchange
	byAnchor map[string][]byte
	size     int // of the request, with what it has been given
	failed   *failure
}

var errArchive = errors.New("a stored response could not be read")

func (a *responseArchive) Sealed(anchors []string) ([][]byte, error) {
	unknown := slices.DeleteFunc(slices.Clone(anchors), func(anchor string) bool { return a.byAnchor[anchor] != nil })
	if err := a.readRunsOf(unknown); err != nil {
		a.failed = storeFailure(err)
		return nil, errArchive
	}
	found := make([][]byte, len(anchors))
	for i, anchor := range anchors {
		found[i] = a.byAnchor[anchor]
		a.size += len(found[i])
	}
	if a.failed = a.x.countBody(a.size); a.failed != nil {
		return nil, errArchive
	}
	return found, nil
}

func (a *responseArchive) readRunsOf(anchors []string) error {
	if len(anchors) == 0 {
		return nil
	}
	g, owner, ctx := a.x.gateway, a.x.key.Name, a.x.conn.request.Context()
	heads, err := g.store.External().Find(ctx, owner, anchors)
	if err != nil {
		return err
	}
	if a.byAnchor == nil {
		a.byAnchor = map[string][]byte{}
	}
	for _, head := range heads {
		if a.byAnchor[head.Anchor] != nil {
			continue
		}
		log, err := g.runs.Open(owner, head.Run).Read(ctx, &head)
		if err != nil {
			return err
		}
		for i := range log.Records {
			if turn := log.Records[i].Turn; turn != nil && turn.Response != nil {
				a.byAnchor[turn.Response.Anchor] = turn.Response.Sealed
			}
		}
	}
	return nil
}

// failureFor takes an error of [responses.ParseRequest].
func (a *responseArchive) failureFor(err error) *failure {
	missing, isMissing := errors.AsType[*responses.NotStoredError](err)
	switch {
	case a.failed != nil:
		return a.failed
	case errors.Is(err, responses.ErrTooLarge):
		return tooLarge()
	case !isMissing:
		return invalid(err)
	}
	code, why := "previous_response_not_found", "The gateway keeps responses only if its config has `gateway: {record: full}`. Set that, or"
	if missing.IsItem {
		code = "item_not_found"
	}
	if a.x.settings.RecordFull {
		why = "It has expired, or was made with another key, with `store: false` or before `record: full` was set. To do without it,"
	}
	return refusal(http.StatusBadRequest, code, "%v. %s have the client send the whole conversation, which `store: false` does in most", err, why)
}
