package gateway

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"
	"unicode"

	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/llm"
)

// A call may be only suspected to be a write: see [journal.External.MayWrite]. People send one request
// again and again while they try out such a tool. So the model is asked again, the earlier calls are held
// only if it repeats one, and the response says so at once.

func isOnlySuspected(slot *journal.Slot) bool {
	return slot.Call.External.MayWrite && slot.Decision == nil
}

// repeatedAnswer returns the latest answer to the very same request that has a suspected write which one
// of the calls repeats, and whose result has not come. Other answers may have followed it.
func (x *exchange) repeatedAnswer(uses []llm.ToolUse) earlierAnswer {
	isRepeated := func(slot *journal.Slot) bool {
		return slot.Started() && isOnlySuspected(slot) && slices.ContainsFunc(uses, func(use llm.ToolUse) bool {
			return areAlike(use, slot.Call.Use())
		})
	}
	if len(uses) == 0 || !x.mayHoldTurns() {
		return earlierAnswer{}
	}
	for i := len(x.run.log.Records) - 1; i >= 0; i-- {
		turn := x.run.log.Records[i].Turn
		if turn == nil || turn.Request == "" || turn.Held || turn.Request != x.requestDigest() {
			continue
		}
		if answer := (earlierAnswer{turn, &x.run.conversation.State}); slices.ContainsFunc(answer.slots(), isRepeated) {
			return answer
		}
	}
	return earlierAnswer{}
}

// suspectAnchors returns those of the calls that are suspected writes. Each new answer to an opening request
// begins a run, and the request's digest leads only to the latest. These lead to the others.
func (x *exchange) suspectAnchors(uses []llm.ToolUse) (anchors []string) {
	for _, use := range uses {
		if x.settings.policy.MayWrite(use.Name) {
			anchors = append(anchors, suspectAnchor(x.requestDigest(), use))
		}
	}
	return anchors
}

// suspectAnchor is shared by the calls that answer one request and differ only in the wording of their prose.
func suspectAnchor(requestDigest string, use llm.ToolUse) string {
	d := newDigest()
	d.add([]byte(requestDigest), []byte(use.Name), withoutProse(use.Input))
	return requestMark + d.sum()
}

// areAlike reports whether two calls differ at most in the wording of their prose.
func areAlike(a, b llm.ToolUse) bool {
	return a.Name == b.Name && bytes.Equal(withoutProse(a.Input), withoutProse(b.Input))
}

// withoutProse returns an input in one spelling, less the members that are texts of several words.
func withoutProse(input []byte) []byte {
	var value any
	var drop func(any)
	drop = func(value any) {
		switch value := value.(type) {
		case []any:
			for _, element := range value {
				drop(element)
			}
		case map[string]any:
			for name, member := range value {
				if text, _ := member.(string); strings.ContainsFunc(text, unicode.IsSpace) {
					delete(value, name)
				}
				drop(member)
			}
		}
	}
	json.Unmarshal(input, &value) // an input that is not JSON has been refused
	drop(value)
	spelled, _ := json.Marshal(value) // which sorts the members
	return spelled
}

// isSuspectedRepeat reports whether a call waits only because it repeats a suspected write.
func isSuspectedRepeat(call *journal.Call) bool {
	return call.External.Repeats != "" && call.External.MayWrite
}
