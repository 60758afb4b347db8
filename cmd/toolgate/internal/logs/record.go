package logs

import (
	"bytes"
	"errors"
	"fmt"
	"strconv"

	"github.com/toolgate/toolgate/internal/wire/rawjson"
)

var (
	errNoConversation = errors.New("not a conversation: no array of messages was found in it")
	errPlainText      = errors.New("it is plain text")
)

// A decoder makes pieces of one record.
type decoder struct {
	Options
	file   *File
	line   int
	pieces []*piece
}

func (d *decoder) newPiece(form form) *piece { return &piece{file: d.file, line: d.line, form: form} }

// keep adds a piece to the record's, unless it says nothing.
func (d *decoder) keep(p *piece) {
	for _, it := range p.items {
		it.setHash()
	}
	mayHaveCalls := p.unread != "" || p.hasUnreadMessage || p.sightings != nil || p.untyped != nil
	if len(p.items) > 0 || p.err != nil || mayHaveCalls || p.form == conversationSoFar && !p.isRequest {
		d.pieces = append(d.pieces, p)
	}
}

func (d *decoder) fail(err error) { d.keep(&piece{file: d.file, line: d.line, err: err}) }

func (d *decoder) decode(r record) []*piece {
	value, err := rawjson.Parse(r.text)
	switch {
	case r.err != nil:
		d.fail(r.err)
	case err != nil && endsLinesInCR(r.text):
		d.fail(errors.New("its lines end in a carriage return alone; save the log with LF or CRLF line ends"))
	case err != nil && !bytes.Contains(r.text, []byte(`{"`)) && !bytes.Contains(r.text, []byte(`":`)) && !callInText.Match(r.text):
		d.fail(fmt.Errorf("%w (%w)", err, errPlainText))
	case err != nil:
		d.fail(err)
	case d.Member != "" && value.IsObject():
		d.readMember(value)
	case d.read(value, 0):
	case d.seemsToHoldAnyCalls(value):
		d.fail(errors.New(unknownCalls))
	case value.Get("type").IsString():
		d.keep(&piece{file: d.file, line: d.line, err: errNoConversation, mayBeMetadata: true})
	default:
		d.fail(errNoConversation)
	}
	return d.pieces
}

func endsLinesInCR(text []byte) bool {
	text = bytes.TrimSpace(text)
	return bytes.ContainsRune(text, '\r') && !bytes.ContainsRune(text, '\n')
}

// read decodes a value, and reports whether it is in a known format.
func (d *decoder) read(value rawjson.Value, depth int) bool {
	o := objectOf(value)
	switch {
	case value.IsArray() && (!isFilled(value) || isMessages(value)):
		d.readFound(found{messages: value}, value)
	case o.get("messages").IsArray() && !o.has("observations") && !isSessionLine(o):
		return d.search(o, value)
	case isSessionLine(o):
		d.readSessionLine(o)
	case isCodexLine(o):
		d.readCodexLine(o)
	case o.has("resourceSpans", "resource_spans", "resourceLogs", "resource_logs", "batches"):
		d.readOTLP(o)
	case isLangfuseTrace(o):
		d.readLangfuseTrace(o)
	case isObservation(o):
		d.readObservation(o, "")
	case isSpan(o):
		d.readSpan(o)
	case isReply(o):
		d.readLoneReply(o, value)
	case isMessage(o):
		d.readLooseMessage(value, o)
	default:
		return d.search(o, value) || d.readLists(o, depth)
	}
	return true
}

// readLists reads the lists of records in an object, such as a page of an API's answer.
func (d *decoder) readLists(o object, depth int) (found bool) {
	if depth >= searchDepth {
		return false
	}
	var unreadLists []error
	for _, m := range o {
		unknown, isList := 0, false
		for element := range m.value.Elements() {
			if isFilled(element) && d.read(element, depth+1) {
				isList = true
			} else if d.seemsToHoldAnyCalls(element) {
				unknown++
			}
		}
		if unknown > 0 && (isList || !notOfCalls.Match(m.name)) {
			unreadLists = append(unreadLists, fmt.Errorf("in %d of the elements of %.100q, %s", unknown, m.name, unknownCalls))
		}
		found = found || isList
	}
	if found && unreadLists != nil {
		d.fail(unreadLists[0])
	}
	return found
}

// readLooseMessage reads a record of a log that has a message on each line.
func (d *decoder) readLooseMessage(message rawjson.Value, record object) {
	p := d.newPiece(looseMessage)
	p.id, p.at = strconv.Itoa(d.line), d.TimeOf(record.get(timeMembers...))
	p.session = record.text(conversationIDMembers...)
	if p.session != "" {
		p.form = addition
	}
	d.addMessages(p, message)
	p.noteUnread(message)
	d.keep(p)
}

// isReply recognises the body of an API's response.
func isReply(o object) bool {
	return o.get("choices").IsArray() && !o.has("input", "request") ||
		o.text("object") == "response" && !o.has("input") ||
		o.text("type") == "message" && o.has("model") && o.has("usage")
}

func (d *decoder) readLoneReply(o object, body rawjson.Value) {
	p := d.newPiece(looseMessage)
	p.id, p.at = strconv.Itoa(d.line), d.TimeOf(o.get(timeMembers...))
	p.isReplyBody = true
	d.addReply(p, body)
	p.noteUnread(body)
	d.keep(p)
}
