package claudemodel

import (
	"slices"
	"strings"

	"github.com/toolgate/toolgate/llm"
)

// GlobalRegion is the name, on both clouds, for serving a request wherever there is room.
const GlobalRegion = "global"

// The values of anthropic_version that stand for [OldVersion] on each cloud.
const (
	BedrockVersion = "bedrock-2023-05-31"
	VertexVersion  = "vertex-2023-10-16"
)

// BedrockProfiles are the prefixes of Bedrock's inference profiles, which say where a request may be served.
var BedrockProfiles = []string{GlobalRegion, "us", "eu", "jp", "au", "apac", "us-gov"}

// snapshots are the dates that the clouds have in the ids of the models before Claude 4.6.
var snapshots = map[string]string{
	"claude-haiku-4-5": "20251001", "claude-opus-4-5": "20251101", "claude-sonnet-4-5": "20250929", "claude-opus-4-1": "20250805",
}

// BedrockID returns Bedrock's id for a foundation model, which may be given in any provider's form.
func BedrockID(id string) string {
	name := baseName(id)
	switch {
	case snapshots[name] != "":
		name += "-" + snapshots[name] + "-v1:0"
	case name == "claude-opus-4-6":
		name += "-v1"
	}
	return "anthropic." + name
}

// VertexID returns Vertex's id for a model, which may be given in any provider's form.
func VertexID(id string) string {
	name := baseName(id)
	if snapshots[name] != "" {
		return name + "@" + snapshots[name]
	}
	return name
}

// VertexName returns the name under which a model's use on Vertex is priced. Vertex's own id does not
// show the region, on which the price depends.
func VertexName(region, vertexID string) string { return "vertex/" + region + "/" + vertexID }

// ParseCloudName reads the id of a Bedrock inference profile, or a [VertexName]. It returns the
// Claude API's name for the model, and the profile or region.
func ParseCloudName(id string) (model, region string, ok bool) {
	model = baseName(id)
	if rest, onVertex := strings.CutPrefix(id, "vertex/"); onVertex {
		region, _, _ = strings.Cut(rest, "/")
		return model, region, id == VertexName(region, VertexID(model))
	}
	region, foundation, _ := strings.Cut(id, ".")
	return model, region, slices.Contains(BedrockProfiles, region) && foundation == BedrockID(model)
}

// VersionFor returns the newest version of the API that takes a request. [NewVersion] refuses sampling
// even for the models that have it.
func VersionFor(req *llm.Request) string {
	if slices.ContainsFunc(SamplingMembers, func(name string) bool { return req.Fields[name] != nil }) {
		return OldVersion
	}
	return NewVersion
}

// IsLegacyOnBedrock reports whether Bedrock serves a model through its older integration, as it does
// up to Claude 4.6. That refuses [NewVersion] and a top-level cache_control.
func IsLegacyOnBedrock(id string) bool {
	model, _ := Lookup(id)
	return model.Sampling // it ends with the same generation
}

// IsLegacyBedrockID reports whether id is one that only Bedrock's older integration answers to.
func IsLegacyBedrockID(id string) bool {
	const onMessagesEndpoint = "anthropic.claude-haiku-4-5"
	return strings.Contains(id, "anthropic.claude-") && id != onMessagesEndpoint && IsLegacyOnBedrock(id)
}
