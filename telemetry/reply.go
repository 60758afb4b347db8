package telemetry

import (
	"github.com/tidwall/gjson"
	"go.opentelemetry.io/otel/attribute"

	"github.com/toolgate/toolgate/llm"
)

// These are the names that Anthropic's SDK uses, so that one query covers its spans and ours.
const (
	keyInputTokens      = attribute.Key("gen_ai.usage.input_tokens")
	keyOutputTokens     = attribute.Key("gen_ai.usage.output_tokens")
	keyReasoningTokens  = attribute.Key("gen_ai.usage.reasoning.output_tokens")
	keyCacheReadTokens  = attribute.Key("gen_ai.usage.cache_read.input_tokens")
	keyCacheWriteTokens = attribute.Key("gen_ai.usage.cache_write.input_tokens")
	keyCacheWrite5m     = attribute.Key("anthropic.usage.cache_creation.ephemeral_5m_input_tokens")
	keyCacheWrite1h     = attribute.Key("anthropic.usage.cache_creation.ephemeral_1h_input_tokens")
	keyServiceTier      = attribute.Key("anthropic.response.service_tier")
	keyStopReason       = attribute.Key("anthropic.message.stop_reason")
	keyRefusalCategory  = attribute.Key("anthropic.message.stop_details.category")
)

func usageAttributes(usage *llm.Usage) []attribute.KeyValue {
	if usage == nil {
		return nil
	}
	t := answeringTokens(usage)
	attributes := []attribute.KeyValue{
		keyInputTokens.Int64(t.Prompt()), keyOutputTokens.Int64(t.Output),
		keyCacheReadTokens.Int64(t.CacheRead), keyCacheWriteTokens.Int64(t.CacheWrite),
	}
	if split := t.CacheWriteSplit; split != (llm.CacheWriteSplit{}) {
		attributes = append(attributes, keyCacheWrite5m.Int64(split.FiveMinutes), keyCacheWrite1h.Int64(split.OneHour))
	}
	if usage.OutputDetails.Thinking > 0 {
		attributes = append(attributes, keyReasoningTokens.Int64(usage.OutputDetails.Thinking))
	}
	if usage.ServiceTier != "" {
		attributes = append(attributes, keyServiceTier.String(usage.ServiceTier))
	}
	return attributes
}

// answeringTokens sums the tokens of every model that tried to answer, as the SDK does. After a
// fallback, the usage's own totals cover only the last of them.
func answeringTokens(usage *llm.Usage) llm.Tokens {
	var sum llm.Tokens
	for _, it := range usage.Iterations {
		if it.Type == "message" || it.Type == "fallback_message" {
			sum.Add(it.Tokens)
		}
	}
	if sum == (llm.Tokens{}) {
		return usage.Tokens
	}
	return sum
}

func stopAttributes(reply *llm.Reply) []attribute.KeyValue {
	attributes := []attribute.KeyValue{keyStopReason.String(string(reply.StopReason))}
	if category := gjson.GetBytes(reply.StopDetails, "category").Str; category != "" {
		attributes = append(attributes, keyRefusalCategory.String(category))
	}
	return attributes
}
