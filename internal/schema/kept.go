package schema

import (
	"bytes"
	"encoding/json"
	"runtime"
	"sync"
)

// kept has the schemas of [CompileAndKeep], by their text.
var kept struct {
	sync.RWMutex
	byText map[string]*Schema
}

// CompileAndKeep is [Compile] for a loader that must know now whether a tool's schema can be enforced, and
// that hands only its text to the gate. Compile then returns the same Schema, for as long as raw is in use.
func CompileAndKeep(raw json.RawMessage) (*Schema, error) {
	s, err := Compile(bytes.Clone(raw)) // a Schema refers to its text, which would keep raw in use
	if err != nil {
		return nil, err
	}
	text := string(raw)
	kept.Lock()
	defer kept.Unlock()
	if kept.byText == nil {
		kept.byText = map[string]*Schema{}
	}
	kept.byText[text] = s
	runtime.AddCleanup(&raw[0], forget, text)
	return s, nil
}

func forget(text string) {
	kept.Lock()
	defer kept.Unlock()
	delete(kept.byText, text)
}

func findKept(raw json.RawMessage) *Schema {
	kept.RLock()
	defer kept.RUnlock()
	return kept.byText[string(raw)]
}
