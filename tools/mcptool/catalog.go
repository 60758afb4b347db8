package mcptool

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tidwall/gjson"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/journal"
)

// A server may change a tool after its user has come to trust it. So the catalog remembers each
// definition as it was first seen, and every imported tool has a check that asks a person while the
// present definition differs. A [lockFile] carries those definitions from one start to the next.
//
// A check cannot wait for a list that is being read. The handler does, and does not send a call that
// was checked before a change that it then finds.

// RuleChanged is the rule under which a call waits, or is refused, because the server has changed
// or removed its tool.
const RuleChanged = "mcp_tool_changed"

// maxRemembered bounds the names that a catalog keeps. A tool beyond them counts as changed.
const maxRemembered = 5 * maxListed

// A catalog is a server's tools as it last listed them.
type catalog struct {
	stale   atomic.Bool   // the server may have changed them since
	listing chan struct{} // held while the list is read; a channel, so that a wait can be cancelled

	file lockFile

	mu      sync.Mutex
	entries map[string]entry  // by the server's names
	first   map[string]string // the digest of each name's first definition, or of the one last accepted
}

type entry struct {
	tool   toolgate.Tool
	digest string
	since  time.Time // when this definition was found; zero in the first list
}

// digestOf covers what the model is told of a tool, and what its effect is taken from.
func digestOf(definition gjson.Result) string {
	relevant := definition.Get("{description,inputSchema,annotations}").Raw
	return fmt.Sprintf("%x", sha256.Sum256([]byte(journal.CanonicalInput(json.RawMessage(relevant)))))
}

// load takes in the digests that the lock file has.
func (c *catalog) load() error {
	kept, err := c.file.read()
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.first == nil {
		c.first = map[string]string{}
	}
	maps.Copy(c.first, kept)
	return err
}

// save adds to the lock file the tools that were seen for the first time.
func (c *catalog) save() error {
	c.mu.Lock()
	first := maps.Clone(c.first)
	c.mu.Unlock()
	if err := c.file.add(first); err != nil {
		return fmt.Errorf("MCP server %q: its tools' definitions could not be saved in %s, so a change before the next start will not be noticed: %w", c.file.server, c.file.path, err)
	}
	return nil
}

// replace takes a new list, and reports whether it differs from the last.
func (c *catalog) replace(entries map[string]entry) (differs bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	var now time.Time
	if c.entries != nil {
		now = time.Now()
	}
	for name, e := range entries {
		if old := c.entries[name]; old.digest == e.digest {
			entries[name] = old
			continue
		}
		if c.first[name] == "" && len(c.first) < maxRemembered {
			c.first[name] = e.digest
		}
		if c.first[name] != e.digest {
			e.tool.Effect = toolgate.Write // its hints were trusted for the old definition
		}
		e.since, differs = now, true
		entries[name] = e
	}
	differs = differs || len(entries) != len(c.entries)
	c.entries = entries
	return differs
}

// tools returns them in order of name.
func (c *catalog) tools() (tools []toolgate.Tool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, name := range slices.Sorted(maps.Keys(c.entries)) {
		tools = append(tools, c.entries[name].tool)
	}
	return tools
}

// unchanged returns the check that holds a tool to its first definition.
func (c *catalog) unchanged(name string) toolgate.Check {
	return toolgate.Check{Before: func(*toolgate.Call, *toolgate.History) []toolgate.Fault {
		c.mu.Lock()
		defer c.mu.Unlock()
		e, listed := c.entries[name]
		if listed && e.digest != c.first[name] {
			kept, _ := c.file.read()    // if it cannot be read, the call waits
			if kept[name] == e.digest { // another process has accepted the change
				c.first[name] = e.digest
			}
		}
		switch {
		case !listed:
			return []toolgate.Fault{{Rule: RuleChanged, Message: "the server no longer offers this tool"}}
		case e.digest != c.first[name]:
			// With the digest as its source, an approval does not cover a further change.
			return []toolgate.Fault{{Rule: RuleChanged, Ask: true, Source: e.digest,
				Message: fmt.Sprintf("the server changed this tool's definition after it was first seen; its description is now %.500q", e.tool.Description)}}
		}
		return nil
	}}
}

// changedAfter reports whether a tool is gone, or got a definition other than its first after a time.
func (c *catalog) changedAfter(name string, checked time.Time) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	e, listed := c.entries[name]
	return !listed || e.digest != c.first[name] && !e.since.Before(checked)
}

// First returns the server's tools as it first listed them, under its own names for them.
func (c *Client) First() []toolgate.Tool { return slices.Clone(c.tools) }

// Latest returns the server's tools as it last listed them, under its own names for them.
func (c *Client) Latest() []toolgate.Tool { return c.catalog.tools() }

// Changed returns the tools whose calls wait for approval because their definitions have changed,
// under the server's own names for them.
func (c *Client) Changed() (tools []toolgate.Tool) {
	c.catalog.mu.Lock()
	defer c.catalog.mu.Unlock()
	for _, name := range slices.Sorted(maps.Keys(c.catalog.entries)) {
		if e := c.catalog.entries[name]; e.digest != c.catalog.first[name] {
			tools = append(tools, e.tool)
		}
	}
	return tools
}

// Accept holds a tool to its present definition from now on. It takes the server's name for the tool.
func (c *Client) Accept(name string) error {
	c.catalog.mu.Lock()
	defer c.catalog.mu.Unlock()
	e, listed := c.catalog.entries[name]
	if !listed {
		return fmt.Errorf("MCP server %q has no tool named %.128q", c.server.Name, name)
	}
	if err := c.catalog.file.update(func(digests map[string]string) { digests[name] = e.digest }); err != nil {
		return err
	}
	c.catalog.first[name] = e.digest
	return nil
}

// listIfStale reads the list again if it may have changed, or waits for whoever is doing so.
func (c *Client) listIfStale(ctx context.Context, conn *connection) error {
	select {
	case c.catalog.listing <- struct{}{}:
		defer func() { <-c.catalog.listing }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if !c.catalog.stale.Swap(false) {
		return nil
	}
	listed, err := conn.list(ctx)
	if err != nil {
		c.catalog.stale.Store(true)
		return err
	}
	var warnings []error
	entries := c.importTools(listed, conn, func(name string, why error) { warnings = append(warnings, c.leftOut(name, why)) })
	if !c.catalog.replace(entries) {
		return nil
	}
	if err := c.catalog.save(); err != nil {
		warnings = append(warnings, err)
	}
	for _, why := range warnings {
		slog.Warn("toolgate: " + why.Error())
	}
	c.changes.add(Change{Of: Tools})
	return nil
}
