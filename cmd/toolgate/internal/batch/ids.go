package batch

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// RunIDs returns an id for each line, made of the batch's name and all that the line says. Lines
// may then be added, removed or moved, while one that is edited becomes a new run. Lines that say
// the same are told apart by their order.
func RunIDs(batch string, lines []Line) []string {
	ids, seen := make([]string, len(lines)), make(map[string]int, len(lines))
	for i, line := range lines {
		digest := line.Digest()
		ids[i] = batch + "-" + digest
		if seen[digest]++; seen[digest] > 1 {
			ids[i] += fmt.Sprint("-", seen[digest])
		}
	}
	return ids
}

// Digest stands for what the line says, however it is spelt. Changing how it is made would have
// every batch that users have begun run again.
func (l Line) Digest() string {
	fields := make([]string, 0, len(l.Fields))
	for name, raw := range l.Fields {
		name, value := strings.ToLower(name), jsontext.Value(raw).Clone()
		value.Format(jsontext.ReorderRawObjects(true)) // if it fails, the spelling stands
		fields = append(fields, fmt.Sprintf("%d:%s%s", len(name), name, value))
	}
	slices.Sort(fields)
	hash := sha256.New()
	for _, part := range append(fields, l.ID, l.Prompt) {
		fmt.Fprintf(hash, "%d:%s", len(part), part)
	}
	return hex.EncodeToString(hash.Sum(nil)[:10])
}
