package gateway

import (
	"slices"

	"github.com/toolgate/toolgate/internal/external"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/llm"
)

// withMasked is [external.Policy.WithMasked] for the exchange's run.
func (x *exchange) withMasked(records []journal.Record) []journal.Record {
	return x.settings.policy.WithMasked(records, x.run.records(), x.unkeptTexts(), x.keySecret)
}

// unkeptTexts returns what is new in the request, and may not be recorded. For the usual credentials
// alone, it is not worth reading more than the latest results. Once the key is rotated, the older text is read again.
func (x *exchange) unkeptTexts() (texts []string) {
	readsAll := x.settings.policy.MasksFields()
	messages := afterLastTurn(x.request.Messages)
	mayHaveBegunElsewhere := readsAll && x.run.log.Length == 0
	if mayHaveBegunElsewhere || external.MaskedUnderAnother(x.run.records(), x.keySecret) {
		messages = slices.Concat([]llm.Message{{Content: x.request.System}}, x.request.Messages)
	}
	for _, message := range messages {
		for _, block := range message.Content {
			if readsAll || block.Type() == "tool_result" {
				texts = append(texts, block.Text())
			}
		}
	}
	return texts
}
