package recall

import (
	"context"
	"strings"
	"sync"
	"time"

	"github.com/toolgate/toolgate/internal/wire"
	"github.com/toolgate/toolgate/internal/wire/rawjson"
	"github.com/toolgate/toolgate/llm"
	"github.com/toolgate/toolgate/store"
)

// A log is a run's deliveries, as far as they have been read. They come one at a time, and every
// request then visits them all, so they are kept side by side: scattered, they cost as much in
// cache misses as it would to ask the store.
type log struct {
	mu         sync.Mutex
	deliveries []delivery
	names      strings.Builder // their anchors and tools
	data       []byte
	stale      time.Time // when the first of them expires
}

// A delivery is a [store.Delivery] with its data read. Requests share it, so it never changes.
type delivery struct {
	store.Delivery
	call   llm.ToolUse // without an input if it is not of a call, or has expired
	prefix string      // what must come before the turn for it to fit
	turn   []llm.Message
}

func (d *delivery) isCall() bool { return d.call.Input != nil }

// read returns all of a run's deliveries.
func (m *Memory) read(ctx context.Context, run string) ([]delivery, error) {
	l, known := m.runs.Get(run)
	if !known {
		l = new(log)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	now := time.Now()
	if !now.Before(l.stale) {
		l.deliveries, l.names, l.data = nil, strings.Builder{}, nil
	}
	fresh, err := m.store.Read(ctx, run, lastSeq(l.deliveries))
	if err != nil || len(fresh) == 0 {
		return l.deliveries, err
	}
	for _, stored := range fresh {
		if expires := now.Add(stored.Lasts); len(l.deliveries) == 0 || expires.Before(l.stale) {
			l.stale = expires
		}
		l.add(stored)
	}
	const overhead = 512
	m.runs.Put(run, l, 3*len(l.data)+overhead*len(l.deliveries)) // the space that data has outgrown is still in use
	return l.deliveries, nil
}

func (l *log) add(stored store.Delivery) {
	l.data = append(l.data, stored.Data...)
	stored.Anchor, stored.Data = l.keep(stored.Anchor), l.data[len(l.data)-len(stored.Data):]
	d := delivery{Delivery: stored, call: llm.ToolUse{ID: stored.Anchor}}
	for name, value := range rawjson.Value(stored.Data).Members() {
		switch string(name) {
		case "tool":
			d.call.Name = l.keep(value.Text())
		case "input":
			d.call.Input = []byte(value)
		case "turn":
			d.prefix = l.keep(value.Get("prefix").Text())
			d.turn, _ = wire.ParseMessages(value.Get("messages")) // one that is damaged is as one that has gone
		}
	}
	l.deliveries = append(l.deliveries, d)
}

func (l *log) keep(name string) string {
	l.names.WriteString(name)
	return l.names.String()[l.names.Len()-len(name):]
}

func lastSeq(deliveries []delivery) int64 {
	if len(deliveries) == 0 {
		return 0
	}
	return deliveries[len(deliveries)-1].Seq
}
