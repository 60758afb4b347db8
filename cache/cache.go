package cache

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/toolgate/toolgate/internal/wire"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/llm"
)

// New returns model with a cache in the folder dir, which is made when it is first needed.
// Each seed has replies of its own.
func New(model llm.Model, dir, seed string) llm.Model {
	return cached{dir: dir, seed: seed, name: model.Name()}.around(model)
}

func (c cached) around(model llm.Model) llm.Model {
	c.Model = model
	if counter, ok := model.(llm.TokenCounter); ok {
		return counting{&c, counter}
	}
	return &c
}

type cached struct {
	llm.Model
	dir, seed string
	name      string // of the model, whichever route answers
}

type counting struct {
	*cached
	llm.TokenCounter
}

// CheckSettings implements [llm.SettingsChecker].
func (c *cached) CheckSettings(req *llm.Request) error { return llm.CheckSettings(c.Model, req) }

// Overrides implements [llm.Overrider].
func (c *cached) Overrides() map[string]json.RawMessage {
	if overrider, ok := c.Model.(llm.Overrider); ok {
		return overrider.Overrides()
	}
	return nil
}

// Routes implements [llm.Router].
func (c *cached) Routes(req *llm.Request, last string) []llm.Route {
	routes := slices.Clone(llm.Routes(c.Model, req, last))
	for i := range routes {
		routes[i].Model = c.around(routes[i].Model)
	}
	return routes
}

// Recall implements [llm.Recaller]. A damaged entry is a miss, and is replaced.
func (c *cached) Recall(req *llm.Request) *llm.Reply {
	data, err := os.ReadFile(c.path(req))
	if err != nil {
		return nil
	}
	record, err := journal.Decode(data)
	if err != nil || !isWhole(record.Reply) {
		return nil
	}
	return record.Reply
}

// Send asks the model, and keeps a whole reply. The meter has already tried Recall.
func (c *cached) Send(ctx context.Context, req *llm.Request, onChunk func(llm.Chunk)) (*llm.Reply, error) {
	reply, err := c.Model.Send(ctx, req, onChunk)
	if err == nil && isWhole(reply) {
		if err := c.keep(c.path(req), reply); err != nil { // the reply is paid for, so it is still returned
			slog.WarnContext(ctx, "toolgate: a reply was not cached", "error", err)
		}
	}
	return reply, err
}

func (c *cached) keep(path string, reply *llm.Reply) error {
	// The journal's encoding, since it keeps blocks byte for byte, and the next key depends on them.
	data, err := (&journal.Record{Kind: journal.KindReply, Reply: reply}).Encode()
	if err := errors.Join(err, os.MkdirAll(c.dir, 0o700)); err != nil {
		return err
	}
	file, err := os.CreateTemp(c.dir, "new-*") // 0600
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	_, err = file.Write(data)
	if err := errors.Join(err, file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), path)
}

// path names the entry for a request. Credentials and the URL are no part of one.
func (c *cached) path(req *llm.Request) string {
	sum := sha256.New()
	buf := fmt.Appendf(nil, "%q %q %d %q", c.seed, c.name, req.MaxTokens, req.Betas)
	for _, key := range slices.Sorted(maps.Keys(req.Fields)) {
		buf = fmt.Appendf(buf, "%q%q", key, req.Fields[key])
	}
	sum.Write(llm.AppendArray(llm.AppendArray(buf, req.System), req.Tools))
	for _, m := range req.Messages {
		buf = llm.AppendArray(append(buf[:0], m.Role...), m.Content)
		sum.Write(buf)
	}
	return filepath.Join(c.dir, hex.EncodeToString(sum.Sum(nil))+".json")
}

// isWhole reports whether a reply can be used again as it is. One that the loop would retry or
// refuse must not be kept, or every further try would get it back; a container does not last.
func isWhole(reply *llm.Reply) bool {
	if reply == nil || len(reply.Content) == 0 || len(reply.Container) > 0 && string(reply.Container) != "null" {
		return false
	}
	if _, err := wire.WellFormed(*reply); err != nil || wire.DistinctIDs(reply.Content.ToolUses()) != nil {
		return false
	}
	return reply.StopReason == llm.StopEndTurn || reply.StopReason == llm.StopSequence || reply.StopReason == llm.StopToolUse
}
