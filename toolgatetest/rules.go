package toolgatetest

import (
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/internal/claudemodel"
)

const maxMessages = 100_000

// anyModel stands for a model whose rules are not known.
var anyModel = claudemodel.Model{
	MaxOutput: 128_000, Thinking: []string{"adaptive", "between_tools", "enabled", "disabled"},
	Efforts:          []string{"low", "medium", "high", "xhigh", "max"},
	ForcedToolChoice: true, Sampling: true, Prefill: true, SystemMessages: true, Compaction: true, InferenceGeo: true,
}

// A checker applies the API's rules to one request, and keeps the first that is broken.
type checker struct {
	server  *Server
	req     *Request
	body    object
	failure *failure

	model      claudemodel.Model
	newVersion bool
	history    history
	markers    []marker
	lastTTL    string // of a marker on the latest block
	strict     strictCounts
	media      int64
	mediaBytes int
}

// A marker is a cache breakpoint.
type marker struct{ path, ttl string }

func (c *checker) refuse(path, format string, args ...any) {
	if c.failure == nil {
		c.failure = &failure{status: http.StatusBadRequest, message: path + ": " + fmt.Sprintf(format, args...)}
	}
}

func (c *checker) check() {
	// Tools, system and messages go in the order of the prompt, which the cache markers depend on.
	for _, step := range []func(){
		c.checkVersion, c.checkModel, c.checkLimits, c.checkSampling, c.checkThinking, c.checkFeatures,
		c.checkTools, c.checkToolChoice, c.checkDeferred, c.checkCallers, c.checkSystem, c.checkMessages, c.checkMarkers,
	} {
		if step(); c.failure != nil {
			return
		}
	}
}

func (c *checker) checkVersion() {
	version := c.req.Header.Get("anthropic-version")
	if version != claudemodel.OldVersion && version != claudemodel.NewVersion {
		c.refuse("anthropic-version", "the header must be %s or %s, not %q", claudemodel.OldVersion, claudemodel.NewVersion, version)
	}
	c.newVersion = version == claudemodel.NewVersion
	if c.body["thread"] != nil && c.failure == nil {
		c.refuse("thread", "this server keeps no threads: send the whole history")
		c.failure.code = "thread_unsupported_request"
	}
}

func (c *checker) checkModel() {
	id := as[string](c.body["model"])
	known := claudemodel.Served(id)
	c.model = anyModel
	if known {
		c.model, _ = claudemodel.Lookup(id)
	}
	switch {
	case id == "":
		c.refuse("model", "Field required")
	case !known && !c.server.anyModel.Load():
		c.failure = &failure{status: http.StatusNotFound, message: "model: " + id}
	}
}

func (c *checker) checkLimits() {
	if c.req.path == countPath {
		for _, name := range []string{"max_tokens", "stream"} {
			if c.body[name] != nil {
				c.refuse(name, "Extra inputs are not permitted")
			}
		}
		return
	}
	switch n, ok := integer(c.body["max_tokens"]); {
	case !ok || n < 0:
		c.refuse("max_tokens", "Field required, as an integer of 0 or more")
	case n > c.model.MaxOutput:
		c.refuse("max_tokens", "%d > %d, which is the maximum allowed number of output tokens for %s", n, c.model.MaxOutput, c.body["model"])
	}
}

func (c *checker) checkSampling() {
	thinks := kindOf(c.body["thinking"]) == "enabled" || kindOf(c.body["thinking"]) == "adaptive"
	for _, name := range claudemodel.SamplingMembers {
		switch value, present := c.body[name]; {
		case !present:
		case c.newVersion:
			c.refuse(name, "not supported in API version %s", claudemodel.NewVersion)
		case !c.model.Sampling:
			c.refuse(name, "not supported for this model")
		case thinks && !claudemodel.SamplingSuitsThinking(name, encode(value)):
			c.refuse(name, "this value may not be set when thinking is enabled or in adaptive mode")
		case name == "top_p" && c.body["temperature"] != nil && claudemodel.Served(as[string](c.body["model"])):
			c.refuse(name, "`temperature` and `top_p` cannot both be specified for this model")
		}
	}
}

func (c *checker) checkFeatures() {
	if c.body["inference_geo"] != nil && !c.model.InferenceGeo {
		c.refuse("inference_geo", "This model does not support inference_geo")
	}
	if tier := c.body["service_tier"]; tier != nil && tier != "auto" && tier != "standard_only" {
		c.refuse("service_tier", "Input should be 'auto' or 'standard_only'")
	}
	for i, stop := range as[[]any](c.body["stop_sequences"]) {
		if strings.TrimSpace(as[string](stop)) == "" {
			c.refuse(fmt.Sprintf("stop_sequences.%d", i), "each stop sequence must contain non-whitespace")
		}
	}
	for i, edit := range as[[]any](as[object](c.body["context_management"])["edits"]) {
		if strings.HasPrefix(kindOf(edit), "compact_") && !c.model.Compaction {
			c.refuse(fmt.Sprintf("context_management.edits.%d", i), "This model does not support compaction")
		}
	}
}

func (c *checker) checkThinking() {
	effort := as[string](as[object](c.body["output_config"])["effort"])
	if effort != "" && !slices.Contains(c.model.Efforts, effort) {
		c.refuse("output_config.effort", "This model does not support effort level '%s'", effort)
	}
	if c.body["thinking"] == nil {
		return
	}
	thinking := as[object](c.body["thinking"])
	switch kind := kindOf(thinking); {
	case !c.model.TakesThinking(kind, ""):
		c.refuse("thinking.type", "%q is not supported for this model, which takes: %s", kind, strings.Join(c.model.Thinking, " "))
	case !c.model.TakesThinking(kind, effort):
		c.refuse("thinking.type", "thinking cannot be %s at effort %s", kind, effort)
	case kind == "enabled":
		budget, _ := integer(thinking["budget_tokens"])
		if limit, ok := integer(c.body["max_tokens"]); budget < 1024 || ok && budget >= limit {
			c.refuse("thinking.enabled.budget_tokens", "must be at least 1024 and less than max_tokens")
		}
	}
	if thinking["block_binding"] != nil && !slices.Contains(c.req.Betas(), bindingBeta) {
		c.refuse("thinking.block_binding", "needs the beta %s", bindingBeta)
	}
}

func (c *checker) checkSystem() {
	system := c.body["system"]
	if system == nil || system == "" {
		return
	}
	if !is[string](system) && !is[[]any](system) {
		c.refuse("system", "Input should be a string or a list")
	}
	for i, item := range blocksOf(system) {
		path := fmt.Sprintf("system.%d", i)
		if kindOf(item) != "text" {
			c.refuse(path+".type", "Input should be 'text'")
		}
		c.checkBlock(path, "system", as[object](item))
	}
}

// noteMarker checks and records the cache_control of a block or a tool, if it has one.
func (c *checker) noteMarker(path string, holder object) {
	c.lastTTL = ""
	if control := holder["cache_control"]; control != nil {
		c.lastTTL = c.checkTTL(path+".cache_control", control)
		c.markers = append(c.markers, marker{path + ".cache_control", c.lastTTL})
	}
}

func (c *checker) checkTTL(path string, control any) string {
	if kindOf(control) != "ephemeral" {
		c.refuse(path+".type", "Input should be 'ephemeral'")
	}
	ttl := as[object](control)["ttl"]
	if ttl == nil {
		return "5m"
	}
	if ttl != "5m" && ttl != "1h" {
		c.refuse(path+".ttl", "Input should be '5m' or '1h'")
	}
	return as[string](ttl)
}

func (c *checker) checkMarkers() {
	if control := c.body["cache_control"]; control != nil {
		ttl := c.checkTTL("cache_control", control)
		if c.lastTTL != "" && c.lastTTL != ttl {
			c.refuse("cache_control.ttl", "must match the ttl of the marker on the last block, %s", c.lastTTL)
		}
		c.markers = append(c.markers, marker{"cache_control", ttl})
	}
	if len(c.markers) > 4 {
		c.refuse(c.markers[4].path, "A maximum of 4 blocks with cache_control may be provided. Found %d", len(c.markers))
	}
	for i, m := range c.markers {
		if i > 0 && m.ttl == "1h" && c.markers[i-1].ttl == "5m" {
			c.refuse(m.path+".ttl", "a ttl='1h' cache_control block must not come after a ttl='5m' one")
		}
	}
}
