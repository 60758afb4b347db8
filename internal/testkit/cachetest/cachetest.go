// Package cachetest simulates the API's prompt cache, by its documented rules, for a scripted server.
//
// A prompt is its tools, its system prompt and its messages, in that order. An entry is written only
// where there is a marker, and only for a prefix that is long enough. A request reads the longest entry
// that ends within 20 blocks before one of its markers. Entries do not expire, so a test must stand
// for requests that are less than five minutes apart. A token is four bytes of JSON.
package cachetest

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"sync"

	"github.com/toolgate/toolgate/llm"
	"github.com/toolgate/toolgate/toolgatetest"
)

const (
	bytesPerToken = 4
	lookback      = 20
	minTokens     = 1024
)

// A Cache is the entries of one workspace. The zero value is empty.
type Cache struct{ entries sync.Map }

// A prefix is a prompt up to the end of one block.
type prefix struct {
	digest [sha256.Size]byte
	tokens int64
	marked bool
}

func prefixesOf(req *toolgatetest.Request) (prefixes []prefix) {
	last := prefix{digest: sha256.Sum256([]byte(req.Model))}
	add := func(place llm.Role, block []byte) {
		var members map[string]any
		_ = json.Unmarshal(block, &members) // the server has accepted it
		last.marked = members["cache_control"] != nil
		delete(members, "cache_control")
		text, _ := json.Marshal(members)
		last.digest = sha256.Sum256(fmt.Append(last.digest[:], place, string(text)))
		last.tokens += int64(len(text) / bytesPerToken)
		prefixes = append(prefixes, last)
	}
	for _, tool := range req.Tools {
		add("tools", tool)
	}
	for _, block := range req.System {
		add(llm.System, block)
	}
	for _, message := range req.Messages {
		for _, block := range message.Content {
			add(message.Role, block)
		}
	}
	if req.Field("cache_control") != nil {
		prefixes[len(prefixes)-1].marked = true
	}
	return prefixes
}

// Usage reads and writes the cache for a request, and returns its usage, given the bytes of its reply.
func (c *Cache) Usage(req *toolgatetest.Request, replyBytes int) llm.Usage {
	prefixes := prefixesOf(req)
	var read, kept int64
	for i, p := range prefixes {
		if !p.marked {
			continue
		}
		for _, earlier := range prefixes[max(i+1-lookback, 0) : i+1] {
			if _, found := c.entries.Load(earlier.digest); found {
				read = max(read, earlier.tokens)
			}
		}
	}
	for _, p := range prefixes {
		if p.marked && p.tokens >= minTokens {
			c.entries.Store(p.digest, true)
			kept = p.tokens
		}
	}
	all := prefixes[len(prefixes)-1].tokens
	return llm.Usage{Tokens: llm.Tokens{Input: all - kept, CacheRead: read, CacheWrite: kept - read, Output: int64(replyBytes/bytesPerToken + 1)}}
}
