package gateway

import (
	"compress/gzip"
	"compress/zlib"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/toolgate/toolgate/internal/wire"
)

const (
	// leastRate, in bytes a second, is what a sender must average once its first timeout is used up.
	leastRate = 32 << 10
	// trustedBytes is the most memory that a declared length gets before the bytes come.
	trustedBytes = 1 << 20

	// These bound the bodies of the requests in progress on one instance. The first freeBytes of a
	// body do not count, so that large requests cannot shut out ordinary ones.
	maxBodyBytesPerKey = 256 << 20
	maxBodyBytes       = 512 << 20
	freeBytes          = 64 << 10
)

// readBody takes memory only as bytes arrive, whatever length the client declared.
func (x *exchange) readBody() ([]byte, *failure) {
	request := x.conn.request
	if request.ContentLength > wire.MaxRequestBytes {
		return nil, tooLarge()
	}
	paced := &pacedReader{conn: x.conn, began: time.Now()}
	reader, err := decompressed(paced, request.Header.Get("Content-Encoding"))
	if err != nil {
		return nil, unreadable(err)
	}
	most := wire.MaxRequestBytes + 1 // with a byte to spare, for finding the end
	if reader == io.Reader(paced) && request.ContentLength >= 0 {
		most = int(request.ContentLength) + 1
	}
	var body []byte
	for size := int(min(max(request.ContentLength, 511), trustedBytes)) + 1; ; size = 2 * len(body) {
		size = min(size, most)
		if failed := x.countBody(size); failed != nil {
			return nil, failed
		}
		body = append(make([]byte, 0, size), body...)
		for len(body) < size && err == nil {
			var n int
			n, err = reader.Read(body[len(body):size])
			body = body[:len(body)+n]
		}
		switch {
		case len(body) == most:
			return nil, tooLarge()
		case err == io.EOF:
			x.conn.control.SetReadDeadline(time.Time{})
			return body, nil
		case err != nil:
			return nil, unreadable(err)
		}
	}
}

var errEncoding = errors.New("the gateway reads only gzip and deflate")

func decompressed(body io.Reader, encoding string) (io.Reader, error) {
	switch strings.ToLower(strings.TrimSpace(encoding)) {
	case "", "identity":
		return body, nil
	case "gzip", "x-gzip":
		return gzip.NewReader(body)
	case "deflate":
		return zlib.NewReader(body)
	}
	return nil, fmt.Errorf("Content-Encoding is %.40q, and %w", encoding, errEncoding)
}

func unreadable(err error) *failure {
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded):
		return refusal(http.StatusRequestTimeout, "slow_request", "the request's body came too slowly")
	case errors.Is(err, errEncoding):
		return refusal(http.StatusUnsupportedMediaType, "unsupported_encoding", "%v", err)
	}
	return refusal(http.StatusBadRequest, "", "the request's body could not be read: %v", err)
}

func tooLarge() *failure {
	return refusal(http.StatusRequestEntityTooLarge, "", "the request is over the limit of 32 MB")
}

// A pacedReader reads a request's body, and gives its sender more time for as long as it keeps up.
type pacedReader struct {
	conn  *connection
	began time.Time
	read  int
}

func (p *pacedReader) Read(into []byte) (int, error) {
	c := p.conn
	n, err := c.request.Body.Read(into)
	p.read += n
	if p.read > wire.MaxRequestBytes+1 { // compressed data can go on without giving any output
		return n, errors.New("it is over the limit of 32 MB")
	}
	if waited := time.Since(p.began); waited > c.timeout/16 && err == nil {
		earned := time.Duration(p.read) * time.Second / leastRate
		c.control.SetReadDeadline(p.began.Add(c.timeout + min(waited, earned)))
	}
	return n, err
}

// bodyBytes is the memory that bodies have now, so that neither one key nor many can take it all.
type bodyBytes struct {
	mu    sync.Mutex
	total int
	byKey map[string]int
}

// add counts more bytes for a key, or fewer. If that would pass a limit, it counts nothing and says which.
func (b *bodyBytes) add(key string, bytes int) *failure {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch {
	case b.byKey[key]+bytes > maxBodyBytesPerKey:
		return tooMany(time.Second, "this key has %d MB of large requests in progress, which is the limit", maxBodyBytesPerKey>>20)
	case b.total+bytes > maxBodyBytes:
		return tooMany(time.Second, "the gateway has %d MB of large requests in progress, which is the limit", maxBodyBytes>>20)
	case b.byKey == nil:
		b.byKey = map[string]int{}
	}
	b.total += bytes
	b.byKey[key] += bytes
	return nil
}

// countBody has the exchange's body count at that size.
func (x *exchange) countBody(size int) *failure {
	counted := max(size-freeBytes, 0)
	if counted == x.bodySize {
		return nil
	}
	failed := x.gateway.bodies.add(x.key.Name, counted-x.bodySize)
	if failed == nil {
		x.bodySize = counted
	}
	return failed
}
