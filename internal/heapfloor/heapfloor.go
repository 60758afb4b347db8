// Package heapfloor keeps a server with a small heap from collecting garbage every few requests.
package heapfloor

import "os"

// reserved is never written, so it takes no memory itself. The collector counts it as live, and so lets
// that much more garbage gather. A higher GOGC would do the same, but would also multiply a large heap.
var reserved []byte

// Raise lets the heap grow by 48 MiB more between collections, unless the user has tuned the collector.
func Raise() {
	if reserved == nil && os.Getenv("GOGC") == "" && os.Getenv("GOMEMLIMIT") == "" {
		reserved = make([]byte, 48<<20)
	}
}
