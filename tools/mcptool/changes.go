package mcptool

import (
	"context"
	"encoding/json"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/tidwall/gjson"

	"github.com/toolgate/toolgate/internal/retry"
)

// A Change is something that a server has changed.
type Change struct {
	Of  Subject
	URI string // of the one resource, if the subject is [Resource]
}

// A Subject is what a [Change] is of.
type Subject int

// The first three are lists. The last is a resource that was subscribed to with [Client.Relay].
const (
	Tools Subject = iota
	Prompts
	Resources
	Resource
)

// changePause is the least time between two rounds of changes, however often a server announces one.
const changePause = 100 * time.Millisecond

// changes are those that the listeners have yet to be told of.
type changes struct {
	wake chan struct{} // has room for one signal

	mu         sync.Mutex
	pending    []Change
	listeners  []func(Change)
	subscribed map[string]bool // by URI
}

// OnChange has listener told of each change, one at a time, until the client is closed.
func (c *Client) OnChange(listener func(Change)) {
	c.changes.mu.Lock()
	defer c.changes.mu.Unlock()
	c.changes.listeners = append(c.changes.listeners, listener)
}

func (c *changes) add(change Change) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !slices.Contains(c.pending, change) && len(c.pending) < maxListed {
		c.pending = append(c.pending, change)
	}
	c.signal()
}

func (c *changes) signal() {
	select {
	case c.wake <- struct{}{}:
	default:
	}
}

func (c *changes) announce() {
	c.mu.Lock()
	pending, listeners := c.pending, c.listeners
	c.pending = nil
	c.mu.Unlock()
	for _, change := range pending {
		for _, listener := range listeners {
			listener(change)
		}
	}
}

const toolsChanged = "notifications/tools/list_changed"

// notified takes a server's notification. It runs before any later message is read, so a call that
// follows the answer of the call that caused a change finds the catalog stale.
func (c *Client) notified(method string, params json.RawMessage) {
	switch method {
	case toolsChanged:
		c.catalog.stale.Store(true)
		c.changes.signal()
	case "notifications/prompts/list_changed":
		c.changes.add(Change{Of: Prompts})
	case "notifications/resources/list_changed":
		c.changes.add(Change{Of: Resources})
	case "notifications/resources/updated":
		c.changes.add(Change{Of: Resource, URI: gjson.GetBytes(params, "uri").Str})
	}
}

// follow keeps the catalog up to date and tells the listeners, until the client is closed.
func (c *Client) follow() {
	for {
		select {
		case <-c.open.Done():
			return
		case <-c.changes.wake:
		}
		c.listIfConnected()
		c.changes.announce()
		retry.Sleep(c.open, changePause) // if the client is closed meanwhile, the loop ends above
	}
}

// listIfConnected starts no server. If the list cannot be read, the next call tries again.
func (c *Client) listIfConnected() {
	c.connLock <- struct{}{}
	conn := c.conn
	<-c.connLock
	if conn == nil || conn.lost.Load() {
		return
	}
	ctx, cancel := context.WithTimeout(c.open, c.server.StartTimeout)
	defer cancel()
	err := c.listIfStale(ctx, conn)
	if err != nil && c.open.Err() == nil {
		slog.Warn("toolgate: the tools of an MCP server could not be listed again", "server", c.server.Name, "error", c.secrets.Hide(err.Error()))
	}
}
