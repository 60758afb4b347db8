package gateway

import (
	"errors"
	"io"
	"net/http"
	"os"
	"sync"
	"time"

	"github.com/toolgate/toolgate/internal/wire"
)

const (
	// leastRate, in bytes a second, is what a sender must average once its first timeout is used up.
	leastRate = 32 << 10
	// trustedBytes is the most memory that a declared length gets before the bytes come.
	trustedBytes = 1 << 20
	// maxBodyBytesPerKey bounds the rest of a key's bodies, while their requests are in progress.
	maxBodyBytesPerKey = 256 << 20
)

// readBody takes memory only as bytes arrive, whatever length the client declared.
func (x *exchange) readBody() ([]byte, *failure) {
	c := x.client
	declared := c.request.ContentLength
	if declared > wire.MaxRequestBytes {
		return nil, tooLarge()
	}
	most := wire.MaxRequestBytes + 1 // with a byte to spare, for finding the end
	if declared >= 0 {
		most = int(declared) + 1
	}
	body, began := x.newBuffer(int(min(max(declared, 511), trustedBytes))+1), time.Now()
	for {
		n, err := c.request.Body.Read(body[len(body):min(cap(body), most)])
		switch body = body[:len(body)+n]; {
		case len(body) == most:
			return nil, tooLarge()
		case err == io.EOF:
			c.control.SetReadDeadline(time.Time{})
			return body, nil
		case errors.Is(err, os.ErrDeadlineExceeded):
			return nil, refusal(http.StatusRequestTimeout, "slow_request", "the request's body came too slowly")
		case err != nil:
			return nil, refusal(http.StatusBadRequest, "", "the request's body could not be read: %v", err)
		case len(body) == cap(body):
			more := min(len(body), most-len(body))
			if len(body) >= trustedBytes {
				if failed := x.takeRoom(more); failed != nil {
					return nil, failed
				}
			}
			body = append(make([]byte, 0, len(body)+more), body...)
		}
		if waited := time.Since(began); waited > c.timeout/16 {
			earned := time.Duration(len(body)) * time.Second / leastRate
			c.control.SetReadDeadline(began.Add(c.timeout + min(waited, earned)))
		}
	}
}

func tooLarge() *failure {
	return refusal(http.StatusRequestEntityTooLarge, "", "the request is over the limit of 32 MB")
}

// bodyBytes is the memory that each key's large bodies have now, so that one key cannot take it all.
type bodyBytes struct {
	mu    sync.Mutex
	byKey map[string]int
}

// add reports whether the key stays within the limit. If not, nothing is added.
func (b *bodyBytes) add(key string, bytes int) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	fits := b.byKey[key]+bytes <= maxBodyBytesPerKey
	if fits {
		b.byKey[key] += bytes
	}
	return fits
}

func (x *exchange) takeRoom(bytes int) *failure {
	if !x.bodies.add(x.key.Name, bytes) {
		return tooMany(time.Second, "this key has %d MB of large requests in progress, which is the limit", maxBodyBytesPerKey>>20)
	}
	x.room += bytes
	return nil
}

func (x *exchange) releaseRoom() {
	if x.room > 0 {
		x.bodies.add(x.key.Name, -x.room)
	}
}

// largeBuffers spares the collector the bodies of long conversations, which come again with each turn.
var largeBuffers sync.Pool

func (x *exchange) newBuffer(size int) []byte {
	if size < 32<<10 {
		return make([]byte, 0, size)
	}
	buffer, _ := largeBuffers.Get().(*[]byte)
	if buffer == nil || cap(*buffer) < size {
		buffer = new(make([]byte, 0, size+size/8))
	}
	x.buffers = append(x.buffers, buffer)
	return *buffer
}

// recycle gives up the body's memory. Only a whole reply shows that the transport has finished with it.
func (x *exchange) recycle() {
	for _, buffer := range x.buffers {
		largeBuffers.Put(buffer)
	}
}
