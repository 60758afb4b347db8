package logs

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"

	"github.com/toolgate/toolgate/internal/wire/rawjson"
	"github.com/toolgate/toolgate/llm"
)

// A Claude Code session has a line for each message, or for each block of a reply, among lines of
// many other types. All its lines are one conversation, with those of its sub-agents, as they are
// one run at the gateway. So a call still counts after it was compacted away or rewound: it did happen.
// The output of "claude -p --output-format stream-json" differs only in the names of some members.

// linesWithoutSession are the types of the lines that do not name their session.
var linesWithoutSession = []string{"summary", "file-history-snapshot", "file-history-delta"}

// sessionName matches the names of the files of sessions and of their sub-agents.
var sessionName = regexp.MustCompile(`(-[0-9a-f]{12}|\bagent-[0-9a-z]+)\.jsonl$`)

func isSessionLine(o object) bool {
	switch kind := o.text("type"); {
	case kind == "user", kind == "assistant":
		return o.get("message").IsObject()
	case kind == "system":
		return o.has("sessionId", "session_id") && o.has("uuid", "subtype")
	case kind == "", isMessage(o), isObservation(o):
		return false
	default:
		return o.has("sessionId") && !o.has("messages") || o.has("session_id") && o.has("uuid") || slices.Contains(linesWithoutSession, kind) && !o.has("messages")
	}
}

func (d *decoder) readSessionLine(line object) {
	p := d.newPiece(addition)
	if copied := subAgentLine(line); copied != nil {
		line, p.isProgress = copied, true
	}
	p.session = cmp.Or(line.text("sessionId", "session_id"), d.file.Name)
	p.agent = line.text("agentId", "parent_tool_use_id")
	p.id = cmp.Or(line.text("uuid"), strconv.Itoa(d.line))
	p.at = d.TimeOf(line.get("timestamp"))
	message := objectOf(line.get("message"))
	switch line.text("type") {
	case "assistant":
		p.reply = message.text("id")
		p.err = p.addContent(llm.Assistant, message.get("content"))
	case "user":
		p.err = p.addContent(llm.User, message.get("content"))
		p.setAuthor(line)
	case "attachment":
		p.addAttachment(objectOf(line.get("attachment")))
		p.setAuthor(line)
	default:
		p.sightings = d.sightings(line, false)
	}
	for i, it := range p.items {
		it.isFirst = i == 0
		if it.kind == callItem && !p.at.IsZero() { // a fork copies the calls and their times, under other ids of lines
			it.identity = mix(hashOf(it.id), uint64(p.at.UnixNano()))
		}
	}
	d.keep(p)
}

// subAgentLine returns the line of a sub-agent that a line of progress has a copy of, or nil.
func subAgentLine(progress object) object {
	if progress.text("type") != "progress" {
		return nil
	}
	data := objectOf(progress.get("data"))
	line := objectOf(data.get("message"))
	if line.has("role") { // the bare message
		line = object{{[]byte("type"), line.get("role")}, {[]byte("message"), data.get("message")}}
	}
	if kind := line.text("type"); kind != "user" && kind != "assistant" {
		return nil
	}
	// Of members with one name, the first counts.
	return slices.Concat(object{{[]byte("isSidechain"), rawjson.Value("true")}}, line, data, progress)
}

// withoutCopies leaves out the lines of progress that repeat a sub-agent's own lines.
func withoutCopies(pieces []*piece) []*piece {
	if !slices.ContainsFunc(pieces, func(p *piece) bool { return p.isProgress }) {
		return pieces
	}
	hasOwnLines, isOwn := map[string]bool{}, map[string]bool{} // by agent, and by the id of a call
	for _, p := range pieces {
		if p.isProgress {
			continue
		}
		hasOwnLines[p.agent] = p.agent != ""
		for _, it := range p.items {
			isOwn[it.id] = isOwn[it.id] || isCall(it) && it.id != ""
		}
	}
	return slices.DeleteFunc(slices.Clone(pieces), func(p *piece) bool {
		isNew := func(it *item) bool {
			return it.id != "" && !isOwn[it.id] || it.id == "" && (isCall(it) || !hasOwnLines[p.agent])
		}
		return p.isProgress && !slices.ContainsFunc(p.items, isNew)
	})
}

// setAuthor takes away from the user the texts that a model or Claude Code put in the user's role.
func (p *piece) setAuthor(line object) {
	origin := line.get("origin").Get("kind").Text()
	for _, it := range p.items {
		switch {
		case it.kind != textItem:
		case line.get("isMeta", "isSynthetic").IsTrue(), origin != "" && origin != "human":
			it.kind, it.data = blockItem, document(it.data)
		case line.get("isCompactSummary").IsTrue():
			it.isSummary = true
		case line.get("isSidechain").IsTrue(), line.has("parent_tool_use_id"):
			it.role = llm.Assistant
		}
	}
}

// addAttachment reads what the user typed while Claude was working, and the files that a prompt named.
func (p *piece) addAttachment(attachment object) {
	switch attachment.text("type") {
	case "queued_command":
		if attachment.text("commandMode") == "prompt" && !attachment.has("origin") {
			p.err = p.addContent(llm.User, attachment.get("prompt"))
		}
	case "file":
		if text := attachment.get("content").Get("file").Get("content"); text.IsString() {
			p.addBlock(llm.User, document(text))
		}
	}
}

// document returns a text as an attachment, which rules take for an outsider's.
func document(text rawjson.Value) llm.Block {
	return slices.Concat([]byte(`{"type":"document","source":{"type":"text","media_type":"text/plain","data":`), []byte(text), []byte("}}"))
}
