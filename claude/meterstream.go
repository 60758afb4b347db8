package claude

import (
	"context"
	"io"
	"net/http"
	"runtime"
	"sync"

	"github.com/toolgate/toolgate/internal/sse"
	"github.com/toolgate/toolgate/internal/wire"
	"github.com/toolgate/toolgate/spend"
)

// A meteredBody passes a stream's bytes on unchanged, and settles its hold however it ends.
type meteredBody struct {
	events *sse.Reader
	unread []byte
	usage  *streamUsage
}

// A streamUsage is apart from its body, so that a body which the program drops can be collected.
type streamUsage struct {
	hold    *spend.Attempt
	attempt *wire.Attempt
	res     *http.Response

	mu        sync.Mutex
	assembler wire.Assembler
}

func meterStream(hold *spend.Attempt, attempt *wire.Attempt, res *http.Response) io.ReadCloser {
	usage := &streamUsage{hold: hold, attempt: attempt, res: res}
	body := &meteredBody{events: sse.NewReader(attempt.Body(res)), usage: usage}
	context.AfterFunc(attempt.Context, usage.settle)
	runtime.AddCleanup(body, func(attempt *wire.Attempt) { go attempt.End() }, attempt)
	return body
}

func (b *meteredBody) Read(p []byte) (int, error) {
	defer runtime.KeepAlive(b)
	if len(b.unread) == 0 {
		event, err := b.events.Next()
		// Settling comes first, so that a program which has seen the end finds the cost recorded.
		if err != nil || b.usage.feed(event) {
			b.usage.settle()
		}
		if err != nil {
			return 0, err
		}
		b.unread = event.Raw
	}
	n := copy(p, b.unread)
	b.unread = b.unread[n:]
	return n, nil
}

func (b *meteredBody) Close() error {
	b.usage.attempt.End()
	b.usage.settle()
	return nil
}

// feed reports whether the reply has ended or failed.
func (u *streamUsage) feed(event sse.Event) bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.assembler.Feed(event) != nil || u.assembler.Done()
}

// settle may be called often: the hold counts only the first outcome, and final usage after it.
func (u *streamUsage) settle() {
	u.mu.Lock()
	defer u.mu.Unlock()
	reply, _ := u.assembler.Reply()
	wire.NoteEndpoint(reply, u.res)
	u.hold.Finish(u.attempt.Context, reply, nil)
}
