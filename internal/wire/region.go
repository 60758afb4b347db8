package wire

import (
	"net/http"
	"strings"

	"github.com/toolgate/toolgate/llm"
)

// NoteEndpoint marks a reply's usage if it came from a cloud's regional endpoint. Those cost more,
// and only the address of the request tells. The reply may be nil.
func NoteEndpoint(reply *llm.Reply, res *http.Response) {
	if reply != nil && reply.Usage != nil && res.Request != nil {
		reply.Usage.Regional = isRegional(res.Request.URL.Path)
	}
}

// isRegional reads a path of Vertex: /v1/projects/PROJECT/locations/REGION/publishers/anthropic/...
// Bedrock needs no such test, because its own ids for models name the region and have no listed price.
func isRegional(path string) bool {
	_, rest, _ := strings.Cut(path, "/locations/")
	region, rest, _ := strings.Cut(rest, "/")
	return region != "global" && strings.HasPrefix(rest, "publishers/anthropic/")
}
