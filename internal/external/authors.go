package external

import (
	"slices"
	"strings"

	"github.com/toolgate/toolgate/internal/completions"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/llm"
)

// The user's role says little about who wrote a text: frameworks put their summaries, files and the
// output of commands there too. These are the forms that are known. Such text is an outsider's.
var (
	// A text that begins with one of these is not the user's at all.
	foreignBeginnings = []string{
		completions.StrayResult,
		"This session is being continued from a previous conversation", // Claude Code
		"Here is a summary of the conversation to date",                // LangChain
		"Summary of the conversation so far",                           // LangMem
		"exitcode: ",                                                   // AutoGen
		"Observation: ",                                                // agents that call tools in plain text
	}
	// What stands between one of these tags and its closing tag is not the user's.
	foreignTags = []string{
		"system-reminder", "task-notification", "teammate-message", "local-command-stdout", "local-command-stderr", "bash-stdout", "bash-stderr",
		"ide_selection", "ide_opened_file", "environment_details", "tool_result", "tool_response", "function_results", "document", "attachment",
	}
)

// passagesOfUser divides a message in the user's role. The user's own words come first.
func passagesOfUser(content llm.Content) (passages []journal.Passage) {
	var own []string
	for _, block := range content {
		switch kind := block.Type(); {
		case kind == "tool_result":
		case kind != "text":
			passages = append(passages, journal.Passage{Author: journal.ByOutsider, Content: llm.Content{block}})
		default:
			text, foreign := cutForeign(block.Text())
			if strings.HasPrefix(text, completions.LateSystemLabel) {
				passages = append(passages, textPassage(journal.ByOperator, text))
			} else if !llm.IsBlank(text) && text != completions.EmptyUserTurn {
				own = append(own, text)
			}
			for _, text := range foreign {
				passages = append(passages, textPassage(journal.ByOutsider, text))
			}
		}
	}
	if len(own) > 0 {
		passages = slices.Insert(passages, 0, textPassage(journal.ByUser, strings.Join(own, "\n")))
	}
	return passages
}

func passagesOfSystem(content llm.Content) (passages []journal.Passage) {
	for _, block := range content {
		text := block.Text()
		if beginsForeign(strings.TrimPrefix(text, completions.LateSystemLabel)) {
			passages = append(passages, textPassage(journal.ByOutsider, text))
		} else if !llm.IsBlank(text) {
			passages = append(passages, textPassage(journal.ByOperator, text))
		}
	}
	return passages
}

// passagesOfModel returns the results of a reply's server tools, and then the reply itself.
func passagesOfModel(content llm.Content) (passages []journal.Passage) {
	for _, block := range content {
		if result, ok := journal.ServerResult(block); ok {
			passages = append(passages, result)
		}
	}
	if len(content) == 0 {
		return nil
	}
	return append(passages, journal.Passage{Author: journal.ByModel, Content: content})
}

func textPassage(author journal.Author, text string) journal.Passage {
	return journal.Passage{Author: author, Content: llm.Content{llm.Text(text)}}
}

func beginsForeign(text string) bool {
	text = strings.TrimSpace(text)
	return slices.ContainsFunc(foreignBeginnings, func(beginning string) bool { return strings.HasPrefix(text, beginning) })
}

// cutForeign separates a text into what the user may have written and the rest. It cuts from the first
// opening tag to the last closing tag of any kind, since the text between may hold false ones.
func cutForeign(text string) (own string, foreign []string) {
	if beginsForeign(strings.TrimPrefix(text, completions.LateSystemLabel)) {
		return "", []string{text}
	}
	start, end := len(text), 0
	for _, tag := range foreignTags {
		opening := strings.Index(text, "<"+tag)
		if opening < 0 {
			continue
		}
		start = min(start, opening)
		end = max(end, endOfLast(text, opening, "</"+tag))
	}
	if start == len(text) {
		return text, nil
	}
	return strings.TrimSpace(text[:start] + "\n" + text[end:]), []string{text[start:end]}
}

// endOfLast returns where the last closing tag after an offset ends, or the end of the text.
func endOfLast(text string, from int, closing string) int {
	at := strings.LastIndex(text, closing)
	if at < from {
		return len(text)
	}
	_, rest, _ := strings.Cut(text[at:], ">")
	return len(text) - len(rest)
}
