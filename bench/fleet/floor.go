package main

import (
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"syscall"
)

// The floor is the least that a gateway could make a client wait. It is a proxy that reads nothing, and
// that may put one page on disk before each request, for the hold, and one before each reply, for the record.

const (
	floorCommand = "floor"
	bareProxy    = "a bare proxy"
	syncingProxy = "a bare proxy that syncs twice"
)

// serveFloor is what this program does when it is started in a gateway's place.
func serveFloor(address, model string, syncs bool) {
	target := must(url.Parse(model))
	proxy := &httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(target) }}
	sync := func() {}
	if syncs {
		log, page := must(os.Create("floor.log")), make([]byte, 4096)
		sync = func() { // in the same place each time, which is the cheapest
			must(log.WriteAt(page, 0))
			check(syscall.Fdatasync(int(log.Fd())))
		}
	}
	proxy.ModifyResponse = func(*http.Response) error {
		sync()
		return nil
	}
	check(http.ListenAndServe(address, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// Or a quick reply closes the request's body under the transport.
		check(http.NewResponseController(w).EnableFullDuplex())
		sync()
		proxy.ServeHTTP(w, r)
	})))
}
