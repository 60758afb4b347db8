package journal

import (
	"slices"
	"strings"
)

// searchedBytes is how much of a prompt a search covers. It is about 10,000 words.
const searchedBytes = 64 << 10

// prompt returns the text of a record that could be its run's first prompt, or "".
func (r *Record) prompt() string {
	switch {
	case r.Kind == KindMessage:
		return r.Content.Text()
	case r.Kind == KindNote && r.Note.Topic == TopicChat: // a chat's first step is its opening message
		return r.Note.Text
	}
	return ""
}

// cut returns the start of a text, in whole characters.
func cut(text string, bytes int) string { return strings.ToValidUTF8(text[:min(len(text), bytes)], "") }

// SearchText returns the text in which [Filter.Words] are looked for: a run's id, and the first
// prompt among the records. A run that has neither a prompt nor a name has no text, and is found by
// [Filter.IDPrefix] alone: a gateway makes a great many, and indexing random letters is slow.
func SearchText(run string, records []Record) string {
	var prompt string
	for i := 0; i < len(records) && prompt == ""; i++ {
		prompt = cut(records[i].prompt(), searchedBytes)
	}
	if prompt == "" && !timeOfRunID(run).IsZero() && run == foldForSearch(run) {
		return ""
	}
	return foldForSearch(run + "\n" + prompt)
}

// foldForSearch also replaces NUL, which a database cannot keep in a text.
func foldForSearch(text string) string { return strings.ToLower(strings.ReplaceAll(text, "\x00", " ")) }

// Words returns the distinct words of [Filter.Text], in lower case.
func (f Filter) Words() []string {
	words := strings.Fields(foldForSearch(f.Text))
	slices.Sort(words)
	return slices.Compact(words)
}

// IDPrefix returns the filter's text if it is one word, with which an id from [NewRunID] may begin.
func (f Filter) IDPrefix() string {
	if words := f.Words(); len(words) == 1 && strings.HasPrefix(words[0], runIDPrefix) {
		return words[0]
	}
	return ""
}

// MatchesRecords reports whether a run has the filter's words and [Filter.Tags], which its summary cannot tell.
func (f Filter) MatchesRecords(run string, records []Record) bool {
	if words := f.Words(); len(words) > 0 {
		text := SearchText(run, records)
		byID := text == "" && f.IDPrefix() != "" && strings.HasPrefix(run, f.IDPrefix())
		if !byID && slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(text, word) }) {
			return false
		}
	}
	return haveTags(records, f.Tags())
}
