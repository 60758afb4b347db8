// Package redact keeps secrets out of text.
package redact

import (
	"cmp"
	"encoding/json"
	"net/url"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// Mask stands where a secret was.
const Mask = "[redacted]"

// Secrets are values that must not be shown, in each of the spellings that a tool might echo.
type Secrets []string

// With returns s and the given values.
func (s Secrets) With(values ...string) Secrets {
	if len(values) == 0 {
		return s
	}
	s = slices.Clone(s)
	for _, value := range values {
		// A value read from a file often ends in a line break, which an echo of it lacks.
		if value = strings.TrimSpace(value); value == "" {
			continue
		}
		quoted, _ := jsontext.AppendQuote(nil, value)
		inJSON := string(quoted[1 : len(quoted)-1])
		forHTML, _ := json.Marshal(value) // as Go programs write &, < and >
		s = append(s, string(forHTML[1:len(forHTML)-1]))
		s = append(s, value, inJSON, strings.ReplaceAll(inJSON, "/", `\/`), url.QueryEscape(value), url.PathEscape(value))
	}
	// Longest first, so that a secret inside another does not leave the rest of that one showing.
	slices.SortFunc(s, func(a, b string) int { return cmp.Or(len(b)-len(a), cmp.Compare(a, b)) })
	return slices.Compact(s)
}

// Hide returns text with every secret masked. Text that holds none is not copied.
func (s Secrets) Hide(text string) string {
	for _, secret := range s {
		text = strings.ReplaceAll(text, secret, Mask)
	}
	return text
}

// HideBytes is [Secrets.Hide] for JSON and other bytes.
func (s Secrets) HideBytes(data []byte) []byte {
	if len(s) == 0 || len(data) == 0 {
		return data
	}
	return []byte(s.Hide(string(data)))
}
