package toolgatetest

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"math/big"
	"slices"
	"strconv"
	"strings"
)

const bindingBeta = "thinking-binding-controls-2026-08-01"

// A history is a running digest of what a thinking signature covers. It takes blocks one by one, so
// it is the same whether or not neighbouring messages of one role are merged.
type history struct {
	model    string
	base     string // the system prompt and the tools
	all      string // base, and every block so far apart from thinking
	earlier  string // all, as it was before the current assistant turn
	thinking string // the signature of the latest thinking block
}

func newHistory(body object) history {
	var prompt []any
	for _, item := range slices.Concat(blocksOf(body["system"]), as[[]any](body["tools"])) {
		if as[object](item)["defer_loading"] == true { // it is not in the prompt, and Claude Code adds such tools as it goes
			continue
		}
		prompt = append(prompt, withoutMarkers(item))
	}
	base := digestOf(prompt)
	return history{model: digestOf(body["model"]), base: base, all: base, earlier: base}
}

func (h *history) add(role string, block object) {
	switch {
	case signatureField(block) != "":
		h.thinking = as[string](block[signatureField(block)])
	case kindOf(block) == "compaction": // it replaces all that came before
		h.all, h.earlier, h.thinking = h.base, h.base, ""
	default:
		h.all = digestOf([]any{h.all, role, withoutMarkers(block)})
		if role != "assistant" {
			h.earlier = h.all
		}
	}
}

// sign returns a signature for a thinking block that comes next. The signature holds all that is
// needed to verify it, so it stays good on another server.
func (h *history) sign(block object, id string) string {
	binding := []string{id, h.model, h.earlier, digestOf(h.thinking)}
	return strings.Join(append(binding, seal(binding, block)), ".")
}

func seal(binding []string, block object) string {
	return digestOf([]any{strings.Join(binding, "."), kindOf(block), block["thinking"]})
}

// signatureField returns the member that holds a block's signature, or "" if it is not thinking.
func signatureField(block object) string {
	switch kindOf(block) {
	case "thinking":
		return "signature"
	case "redacted_thinking":
		return "data"
	}
	return ""
}

func (c *checker) checkSignature(path string, block object) {
	field := signatureField(block)
	signature := as[string](block[field])
	if _, ok := c.server.stated.Load(signature); ok {
		return
	}
	parts := strings.Split(signature, ".")
	if len(parts) != 5 || parts[4] != seal(parts[:4], block) {
		c.refuse(path, "Invalid `%s` in `%s` block", field, kindOf(block))
		return
	}
	model, earlier, previous := parts[1], parts[2], parts[3]
	h := c.history
	if !c.model.SignsHistory || model != h.model || c.dropsMismatches() {
		return
	}
	// With no thinking before this block, any that there was has been removed from the start, which is allowed.
	if earlier != h.earlier || h.thinking != "" && previous != digestOf(h.thinking) {
		c.refuse(path, "Invalid `%s` in `%s` block: it is bound to a different conversation. "+
			"The system prompt, the tools or an earlier message changed after it was signed", field, kindOf(block))
	}
}

func (c *checker) dropsMismatches() bool {
	binding := as[object](as[object](c.body["thinking"])["block_binding"])
	return binding["prefix_mismatch_behavior"] == "drop_block" && slices.Contains(c.req.Betas(), bindingBeta)
}

// trust notes the signatures that a reply states literally.
func (s *Server) trust(reply Reply) {
	var blocks []any
	for _, p := range reply.parts {
		blocks = append(blocks, newOutBlock(p).fields)
	}
	if reply.recorded != nil {
		m, _, _ := reply.recorded.decode() // reported when the reply is due
		for _, b := range m.blocks {
			blocks = append(blocks, b.fields)
		}
		request, _ := decodeObject(reply.recorded.Request)
		for _, message := range as[[]any](request["messages"]) {
			blocks = append(blocks, blocksOf(as[object](message)["content"])...)
		}
	}
	for _, item := range blocks {
		block := as[object](item)
		if signature := as[string](block[signatureField(block)]); signature != "" {
			s.stated.Store(signature, true)
		}
	}
}

// withoutMarkers returns a block or a tool with no cache markers, and a result's content as a list.
func withoutMarkers(item any) any {
	block := changed(as[object](item), nil)
	delete(block, "cache_control")
	if kindOf(block) == "tool_result" {
		var content []any
		for _, inner := range blocksOf(block["content"]) {
			content = append(content, withoutMarkers(inner))
		}
		block["content"] = content
	}
	return block
}

// digestOf identifies a JSON value, however its keys are ordered and its strings and numbers spelled.
func digestOf(v any) string {
	sum := sha256.Sum256(encode(canonical(v)))
	return fmt.Sprintf("%x", sum[:8])
}

func canonical(v any) any {
	switch v := v.(type) {
	case object:
		result := make(object, len(v))
		for name, value := range v {
			result[name] = canonical(value)
		}
		return result
	case []any:
		result := make([]any, len(v))
		for i, value := range v {
			result[i] = canonical(value)
		}
		return result
	case json.Number:
		return canonicalNumber(v)
	}
	return v
}

// canonicalNumber writes a number as its significant digits and an exponent, without rounding it.
func canonicalNumber(n json.Number) json.Number {
	mantissa, exponentText, _ := strings.Cut(strings.ToLower(string(n)), "e")
	whole, fraction, _ := strings.Cut(mantissa, ".")
	digits := strings.TrimRight(whole+fraction, "0")
	value, ok := new(big.Int).SetString(digits, 10)
	if !ok {
		return "0"
	}
	exponent, _ := strconv.Atoi(exponentText)
	return json.Number(fmt.Sprintf("%se%d", value, exponent+len(whole)-len(digits)))
}
