package batch

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/go-json-experiment/json/jsontext"
)

// The lengths of the parts of a run's id, in hexadecimal digits.
const (
	lineDigits    = 20
	projectDigits = 8
	userIDDigits  = 12
)

// A runID is the id of a line's run, in parts. It is written as the batch's name, a hyphen, the
// three digests run together, and the copy. Because all of this can be read back from the id, one
// list of runs shows what has become of every line, and the ledger shows it for deleted runs.
//
// Changing how any part is made would run every stored batch again.
type runID struct {
	batch   string
	line    string // the digest of all that the line says
	project string // the digest of the project's id; empty in a legacy id
	userID  string // the digest of the line's own id, if it has one; empty in a legacy id
	copy    string // "-2", "-3" and so on, for lines that say the same as an earlier line of the file
}

func (r runID) String() string { return r.batch + "-" + r.line + r.project + r.userID + r.copy }

// isLegacy reports whether the run was stored before runs had a project.
func (r runID) isLegacy() bool { return r.project == "" }

// legacy returns the id that the same line had before runs had a project.
func (r runID) legacy() runID { return runID{batch: r.batch, line: r.line, copy: r.copy} }

var runIDPattern = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(fmt.Sprintf(`^(.+)-([0-9a-f]{%d})(?:([0-9a-f]{%d})([0-9a-f]{%d})?)?(-\d{1,9})?$`,
		lineDigits, projectDigits, userIDDigits))
})

// parseRunID reports false for the id of a run that is not part of a batch.
func parseRunID(text string) (runID, bool) {
	parts := runIDPattern().FindStringSubmatch(text)
	if parts == nil {
		return runID{}, false
	}
	return runID{batch: parts[1], line: parts[2], project: parts[3], userID: parts[4], copy: parts[5]}, true
}

// runIDs returns an id for each line. An id does not depend on the line's place in the file.
func runIDs(batch, projectDigest string, lines []Line) []runID {
	ids := make([]runID, len(lines))
	copies := make(map[string]int, len(lines))
	for i, line := range lines {
		id := runID{batch: batch, line: line.Digest(), project: projectDigest}
		if line.ID != "" {
			id.userID = digest([]byte(line.ID), userIDDigits)
		}
		copies[id.line]++
		if copies[id.line] > 1 {
			id.copy = fmt.Sprint("-", copies[id.line])
		}
		ids[i] = id
	}
	return ids
}

// Digest stands for what the line says, whatever the file's format and the order of its columns.
func (l Line) Digest() string { return digest(appendPart(l.withoutPrompt(), l.Prompt), lineDigits) }

// withoutPrompt returns the start of the text that [Line.Digest] hashes: the fields and the id.
func (l Line) withoutPrompt() []byte {
	fields := make([]string, 0, len(l.Fields))
	for name, raw := range l.Fields {
		value := jsontext.Value(raw).Clone()
		value.Format(jsontext.ReorderRawObjects(true)) // if it fails, the value stays as it was written
		fields = append(fields, string(appendPart(nil, strings.ToLower(name)))+string(value))
	}
	slices.Sort(fields)
	var text []byte
	for _, field := range fields {
		text = appendPart(text, field)
	}
	return appendPart(text, l.ID)
}

// appendPart puts the length before a part, so that no two lists of parts give the same text.
func appendPart(text []byte, part string) []byte { return fmt.Appendf(text, "%d:%s", len(part), part) }

func digest(text []byte, digits int) string {
	sum := sha256.Sum256(text)
	return hex.EncodeToString(sum[:digits/2])
}
