package schema_test

import (
	"encoding/json"
	"runtime"
	"testing"
	"time"

	"github.com/toolgate/toolgate/internal/schema"
)

func TestASchemaIsKeptOnlyWhileItsTextIsInUse(t *testing.T) {
	const text = `{"type":"object","description":"kept for a while"}`
	raw := json.RawMessage(text)
	first, err := schema.CompileAndKeep(raw)
	if err != nil {
		t.Fatal(err)
	}
	isKept := func() bool {
		runtime.GC()
		again, _ := schema.Compile(json.RawMessage(text))
		return again == first
	}
	if !isKept() {
		t.Error("it was compiled again")
	}
	runtime.KeepAlive(raw)
	for deadline := time.Now().Add(time.Minute); isKept(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("it was never forgotten")
		}
	}
}
