package wire_test

import (
	"bytes"
	"testing"

	"github.com/toolgate/toolgate/internal/wire"
)

func TestNothingDeferredIsMarked(t *testing.T) {
	tools := wire.MarkLast([][]byte{
		[]byte(`{"name":"plain"}`),
		[]byte(`{"name":"deferred","defer_loading":true}`),
		[]byte(`{"type":"mcp_toolset","mcp_server_name":"a","default_config":{"defer_loading":true}}`),
		[]byte(`{"type":"mcp_toolset","mcp_server_name":"b","configs":{"search":{"defer_loading":true}}}`),
	}, []byte(wire.DefaultMarker))
	for i, tool := range tools {
		if bytes.Contains(tool, []byte(wire.MarkerMember)) != (i == 0) {
			t.Errorf("tool %d became %s", i, tool)
		}
	}
}
