package logs

import (
	"cmp"
	"slices"
	"strings"
)

// A Langfuse trace is a list of observations, which are spans. Its API nests them in the trace, its
// download puts them beside the trace, and its exports have one in each row.

func isLangfuseTrace(o object) bool {
	return o.get("observations").IsArray() && (o.get("trace").IsObject() || o.has("id") && o.has("timestamp")) ||
		o.get("trace").Get("observations").IsArray()
}

var observationTypes = []string{"GENERATION", "TOOL", "SPAN", "EVENT", "AGENT", "CHAIN", "RETRIEVER", "EVALUATOR", "EMBEDDING", "GUARDRAIL"}

func isObservation(o object) bool {
	return slices.Contains(observationTypes, o.text("type")) && o.has("traceId", "trace_id", "startTime", "start_time")
}

func (d *decoder) readLangfuseTrace(record object) {
	trace := record
	if inner := record.get("trace"); inner.IsObject() {
		trace = objectOf(inner)
	}
	observations := record.get("observations")
	if observations == nil {
		observations = trace.get("observations")
	}
	start, session := len(d.pieces), trace.text("sessionId", "session_id")
	for observation := range observations.Elements() {
		d.readObservation(objectOf(observation), trace.text("id"))
	}
	showsCalls := func(p *piece) bool { return p.form != toolRun && p.hasCalls() }
	if !slices.ContainsFunc(d.pieces[start:], showsCalls) { // the observations may be mere ids, or lack their content
		s := span{trace: trace.text("id"), start: d.TimeOf(trace.get("timestamp"))}
		d.readModelCall(s, trace.get("input"), trace.get("output"))
	}
	slices.SortStableFunc(d.pieces[start:], func(a, b *piece) int { return a.at.Compare(b.at) })
	for _, p := range d.pieces[start:] {
		p.session = cmp.Or(p.session, session)
	}
}

func (d *decoder) readObservation(o object, trace string) {
	metadata := objectOf(unquoted(o.get("metadata")))
	s := span{
		trace:   cmp.Or(o.text("traceId", "trace_id"), trace, d.file.Name),
		session: o.text("sessionId", "session_id"),
		id:      o.text("id"),
		parent:  o.text("parentObservationId", "parent_observation_id"),
		start:   d.TimeOf(o.get("startTime", "start_time")),
		end:     d.TimeOf(o.get("endTime", "end_time")),
		failed:  o.text("level") == "ERROR",
		tools:   metadata.get("tools"),
	}
	switch kind := strings.ToUpper(o.text("type")); {
	case kind == "GENERATION" && !holdsSteps(o.text("name")):
		s.calledTools = isFilled(o.get("toolCallNames", "tool_call_names"))
		d.readModelCall(s, o.get("input"), o.get("output"))
	case kind == "TOOL":
		id := objectOf(unquoted(metadata.get("attributes"))).text(callIDAttributes...)
		d.readToolRun(s, id, o.text("name"), o.get("input"), o.get("output"))
	case kind == "SPAN", kind == "EVENT":
		d.readUntypedSpan(s, o.text("name"), o.get("input"), o.get("output"))
	default:
		d.readOtherSpan(s, object{{value: o.get("input")}, {value: o.get("output")}})
	}
}
