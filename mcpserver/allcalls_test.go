package mcpserver_test

import (
	"errors"
	"testing"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/mcpserver"
)

func TestARuleAcrossRunsNeedsAStore(t *testing.T) {
	rule := toolgate.RequireAcrossRuns("once", toolgate.AllCalls{Tools: []string{"buy"}}, func(struct{}, *toolgate.Call, []*journal.Entry) error { return nil })
	if _, err := mcpserver.New(mcpserver.Config{Tools: []toolgate.Tool{buyForADollar(rule)}}); !errors.Is(err, toolgate.ErrNeedsStore) {
		t.Errorf("got %v", err)
	}
}
