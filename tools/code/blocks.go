package code

import (
	"bytes"
	"fmt"
	"strings"

	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/text"
)

// A Block is a script, and the tool's input.
//
// A script is deleted once it has run, unless its first line names a file in the work folder.
type Block struct {
	Language string `json:"language" jsonschema:"description=python\\, sh or bash"`
	Code     string `json:"code" jsonschema:"description=The whole script. A first line of # filename: NAME keeps it as that file"`
}

// Blocks returns the fenced blocks of a Markdown text, in order. One whose fence is never closed
// may have been cut off, so it is left out. An untagged block's language is guessed.
func Blocks(markdown string) []Block {
	if !strings.Contains(markdown, "```") && !strings.Contains(markdown, "~~~") {
		return nil
	}
	source := []byte(strings.ReplaceAll(markdown, "\r\n", "\n"))
	var blocks []Block
	_ = ast.Walk(goldmark.DefaultParser().Parse(text.NewReader(source)), func(n ast.Node, entering bool) (ast.WalkStatus, error) {
		if fenced, ok := n.(*ast.FencedCodeBlock); ok && entering && isClosed(fenced, source) {
			block := Block{Language: string(fenced.Language(source)), Code: string(fenced.Lines().Value(source))}
			if block.Language == "" {
				block.Language = guessLanguage(block.Code)
			}
			blocks = append(blocks, block)
		}
		return ast.WalkContinue, nil
	})
	return blocks
}

// isClosed looks for a bare fence on the line after the code, which the parser's tree does not show.
func isClosed(block *ast.FencedCodeBlock, source []byte) bool {
	lines := block.Lines()
	if lines.Len() == 0 {
		return false
	}
	next, _, _ := bytes.Cut(source[lines.At(lines.Len()-1).Stop:], []byte("\n"))
	fence := strings.Trim(string(next), " \t>")
	return len(fence) >= 3 && (strings.Trim(fence, "`") == "" || strings.Trim(fence, "~") == "")
}

func guessLanguage(code string) string {
	for _, start := range []string{"python ", "python3 ", "pip ", "pip3 ", "#!/bin/sh", "#!/bin/bash"} {
		if strings.HasPrefix(code, start) {
			return "sh"
		}
	}
	return "python"
}

// filename returns the name that a first line of "# filename: NAME" gives, or "".
func (b Block) filename() string {
	first, _, _ := strings.Cut(strings.TrimLeft(b.Code, " \t\r\n"), "\n")
	comment, isComment := strings.CutPrefix(first, "#")
	if name, found := strings.CutPrefix(strings.TrimSpace(comment), "filename:"); found && isComment {
		return strings.TrimSpace(name)
	}
	return ""
}

// An Outcome is how a script ended.
type Outcome struct {
	ExitCode int    // 124 if it ran out of time
	Output   string // standard output and standard error, as they were written
}

const outputLabel = "\nCode output: "

// String returns what the model is told.
func (o Outcome) String() string {
	verdict := "succeeded"
	if o.ExitCode != 0 {
		verdict = "failed"
	}
	return fmt.Sprintf("exitcode: %d (execution %s)%s%s", o.ExitCode, verdict, outputLabel, o.Output)
}

// ParseOutcome reads the tool's result back. Any other text is the output of a failure.
func ParseOutcome(result string) Outcome {
	head, output, found := strings.Cut(result, outputLabel)
	outcome := Outcome{Output: output}
	if _, err := fmt.Sscanf(head, "exitcode: %d", &outcome.ExitCode); err != nil || !found {
		return Outcome{1, result}
	}
	return outcome
}
