package websearch

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// summarise returns the most direct answer on a page of results, or "".
func summarise(page gjson.Result) string {
	for _, section := range []string{"answer_box", "answer_box_list", "knowledge_graph"} {
		var parts []string
		for _, box := range page.Get(section).Array() { // an object counts as an array of one
			if text := describe(box); text != "" {
				parts = append(parts, text)
			}
		}
		if parts != nil {
			return strings.Join(parts, "\n\n")
		}
	}
	var results []string
	for i, r := range page.Get("organic_results").Array() {
		results = append(results, strings.TrimSpace(fmt.Sprintf("%d. %s (%s)\n%s", i+1, r.Get("title"), r.Get("link"), r.Get("snippet"))))
	}
	return strings.Join(results, "\n")
}

// leading are the fields that hold the answer itself, in the boxes of each type.
var leading = []string{"answer", "result", "temperature", "unit", "weather", "price", "currency", "title", "definitions", "snippet", "description", "list"}

// describe writes a box as a line for each field. Boxes come in many shapes, and new ones appear,
// so it keeps every field of use to a reader and puts first what the length limit must spare.
func describe(box gjson.Result) string {
	type line struct {
		rank int
		text string
	}
	var lines []line
	answers := false
	box.ForEach(func(key, value gjson.Result) bool {
		text := flatten(value, 0)
		if text == "" || isClutter(key.Str) {
			return true
		}
		rank := slices.Index(leading, key.Str)
		if rank < 0 {
			if rank = len(leading); value.Type == gjson.JSON { // forecasts, tables and the like
				rank++
			}
		}
		answers = answers || !slices.Contains([]string{"type", "title", "link"}, key.Str)
		lines = append(lines, line{rank, key.Str + ": " + text})
		return true
	})
	if !answers {
		return ""
	}
	slices.SortStableFunc(lines, func(a, b line) int { return a.rank - b.rank })
	texts := make([]string, len(lines))
	for i, l := range lines {
		texts[i] = l.text
	}
	return strings.Join(texts, "\n")
}

func flatten(value gjson.Result, depth int) string {
	const maxDepth = 4
	switch {
	case value.Type == gjson.Number:
		return value.Raw
	case value.Type != gjson.JSON:
		return value.String()
	case depth == maxDepth:
		return ""
	}
	var parts []string
	value.ForEach(func(key, member gjson.Result) bool {
		if text := flatten(member, depth+1); text != "" && !isClutter(key.Str) {
			parts = append(parts, strings.TrimSpace(key.Str+" "+text))
		}
		return true
	})
	if value.IsArray() {
		return strings.Join(parts, "; ")
	}
	return strings.Join(parts, ", ")
}

// isClutter reports whether a field serves a web page rather than a reader.
func isClutter(key string) bool {
	return slices.ContainsFunc([]string{"thumbnail", "image", "icon", "audio", "serpapi", "_link", "highlighted", "kgmid", "stick", "chart"},
		func(part string) bool { return strings.Contains(key, part) })
}
