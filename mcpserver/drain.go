package mcpserver

import (
	"context"
	"sync"
)

// A callGroup counts the calls of a server or of a connection, from their start until their answers
// are written. The SDK writes no answer once its session is closing, so calls are drained first.
type callGroup struct {
	mu            sync.Mutex
	accepting     context.Context // ends with drain
	stopAccepting context.CancelFunc
	calls         sync.WaitGroup
}

func newCallGroup() *callGroup {
	g := &callGroup{}
	g.accepting, g.stopAccepting = context.WithCancel(context.Background())
	return g
}

// joinGroups adds a call to each group, unless one is draining. The call must work under the ctx
// that is returned, and call leave when it has been answered.
func joinGroups(ctx context.Context, groups ...*callGroup) (_ context.Context, leave func(), ok bool) {
	ctx, cancel := context.WithCancel(ctx)
	undo := []func(){cancel}
	leave = func() {
		for _, step := range undo {
			step()
		}
	}
	for _, g := range groups {
		if !g.add() {
			leave()
			return nil, nil, false
		}
		stop := context.AfterFunc(g.accepting, cancel)
		undo = append(undo, func() { stop() }, g.calls.Done)
	}
	return ctx, leave, true
}

func (g *callGroup) add() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.accepting.Err() != nil {
		return false
	}
	g.calls.Add(1)
	return true
}

// drain cancels the calls, and waits until each is answered. A cancel ends a wait for a turn or for
// a person, but the gate lets a write that has started finish.
func (g *callGroup) drain() {
	g.mu.Lock()
	g.stopAccepting()
	g.mu.Unlock()
	g.calls.Wait()
}
