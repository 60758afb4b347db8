package redact

import (
	"regexp"
	"strings"
	"sync"
)

// xmlTag matches a tag. Its groups are the slash of a closing tag, and the name without its prefix.
var xmlTag = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`<(/?)(?:[\w.-]+:)?([\pL_][\pL\d_.-]*)(?:\s[^<>]*)?>`)
})

// elements masks the content of XML elements that have a field's name. One that is never closed is
// left alone, since it is more likely a placeholder, as in "login <password>".
func (s scan) elements(text string) string {
	if !strings.Contains(text, "</") {
		return text
	}
	var contents []span
	opened := map[string]int{} // by name, where the content starts
	for _, match := range xmlTag().FindAllStringSubmatchIndex(text, -1) {
		name, closes := text[match[4]:match[5]], match[3] > match[2]
		start, isOpen := opened[name]
		switch {
		case !closes && s.named(name):
			opened[name] = match[1]
		case closes && isOpen:
			delete(opened, name)
			if start < match[0] {
				contents = append(contents, span{start, match[0]})
			}
		}
	}
	out := splice{text: text}
	for _, content := range merged(contents) {
		for _, value := range xmlTag().Split(text[content.start:content.end], -1) {
			s.found(value)
		}
		out.replace(content.start, content.end, Mask)
	}
	return out.String()
}

// columns masks the cells under a heading that is a field's name, if text starts with a CSV or TSV
// table. The table ends at the first row that has another number of cells.
func (s scan) columns(text string) string {
	firstLine, _, hasRows := strings.Cut(text, "\n")
	firstSeparator := strings.IndexAny(firstLine, ",;\t")
	if !hasRows || firstSeparator < 0 {
		return text
	}
	separator := firstLine[firstSeparator]
	value := func(cell span) string { return strings.Trim(text[cell.start:cell.end], "\" \uFEFF") }
	headings, next := row(text, 0, separator)
	var named []int
	for i, heading := range headings {
		if s.named(value(heading)) {
			named = append(named, i)
		}
	}
	out := splice{text: text}
	for len(named) > 0 && next < len(text) {
		var cells []span
		cells, next = row(text, next, separator)
		if len(cells) != len(headings) {
			break
		}
		for _, i := range named {
			if value(cells[i]) != "" {
				s.found(value(cells[i]))
				out.replace(cells[i].start, cells[i].end, Mask)
			}
		}
	}
	return out.String()
}

// row returns the cells of the row that starts at an offset, and the offset of the next row.
// Package encoding/csv does not say where a cell ends.
func row(text string, start int, separator byte) (cells []span, next int) {
	quoted := false
	for next = start; next < len(text) && (quoted || text[next] != '\n'); next++ {
		switch {
		case text[next] == '"' && text[start] == '"':
			quoted = !quoted
		case text[next] == separator && !quoted:
			cells = append(cells, span{start, next})
			start = next + 1
		}
	}
	last := strings.TrimSuffix(text[start:next], "\r")
	return append(cells, span{start, start + len(last)}), next + 1
}
