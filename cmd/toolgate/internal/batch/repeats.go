package batch

// A line has no run if it is new, but also if something that its run's id is made of has changed
// since it ran. The checks in this file look for the earlier run, so that its work is not repeated:
//
//   - The line was edited: checkEdits and checkLegacyEdits.
//   - The file was renamed: checkOtherBatches.
//   - The project lost its id: checkOtherProject.
//
// They compare ids and summaries first, and read only the runs that match.

import (
	"context"
	"os"
	"slices"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/llm"
)

// newLines indexes the items that have no run.
type newLines struct {
	all       []*Item
	byContent map[string]*Item // by the line's digest and copy
	byUserID  map[string]*Item // by the digest of the line's own id
}

func indexNewLines(items []Item) *newLines {
	n := &newLines{byContent: map[string]*Item{}, byUserID: map[string]*Item{}}
	for i := range items {
		item := &items[i]
		if item.Stop.Reason != notStarted {
			continue
		}
		n.all = append(n.all, item)
		n.byContent[item.id.line+item.id.copy] = item
		if item.id.userID != "" {
			n.byUserID[item.id.userID] = item
		}
	}
	return n
}

// sameLine returns the new line that says exactly what the run's line said, or nil.
func (n *newLines) sameLine(run storedRun) *Item { return n.byContent[run.id.line+run.id.copy] }

// words returns a prompt without its letter case, punctuation and spacing.
func words(prompt string) string {
	isSeparator := func(r rune) bool { return unicode.IsSpace(r) || unicode.IsPunct(r) }
	return strings.Join(strings.FieldsFunc(strings.ToLower(norm.NFKC.String(prompt)), isSeparator), " ")
}

// openingWords returns the words of as much of a prompt as a run's summary keeps.
func openingWords(prompt string) string {
	var summary journal.Summary
	summary.Apply(&journal.Record{Kind: journal.KindMessage, Content: llm.Content{llm.Text(prompt)}})
	return words(summary.Prompt)
}

func promptOf(records []journal.Record) string {
	first := slices.IndexFunc(records, func(r journal.Record) bool { return r.Kind == journal.KindMessage })
	if first < 0 {
		return ""
	}
	return records[first].Content.Text()
}

// mayWrite reports whether a run has called a tool that is not a read, or can still do so without
// being submitted again.
func (l *loader) mayWrite(run storedRun, records []journal.Record) bool {
	if run.Stop == "" || run.Stop == journal.StopPaused || run.Stop == journal.StopBudget && l.OnTemporal {
		return true
	}
	return slices.ContainsFunc(records, func(r journal.Record) bool {
		return r.Call != nil && r.Call.Verdict != journal.Refused && r.Call.Effect != journal.Read
	})
}

func (l *loader) checkRepeats(ctx context.Context) error {
	lines := indexNewLines(l.Items)
	if len(lines.all) == 0 {
		return nil
	}
	if !l.RunEdited {
		err := l.checkEdits(ctx, lines)
		if err != nil {
			return err
		}
	}
	for _, run := range l.foreign {
		err := l.checkOtherProject(ctx, lines, run)
		if err != nil {
			return err
		}
	}
	if l.NamedAfterFile {
		return l.checkOtherBatches(ctx, lines)
	}
	return nil
}

const editAdvice = ". Nothing was run; undo the edit or, to run the line again as it is now, add --run-edited"

func sameIDConflict(item *Item, run runID) error {
	return conflictf("line %d has the id %q, which has already run as %s, but the line was edited since"+editAdvice, item.Number, item.ID, run)
}

// checkEdits compares the new lines with the batch's runs whose lines are no longer in the file.
func (l *loader) checkEdits(ctx context.Context, lines *newLines) error {
	for id := range l.deleted {
		if item := lines.byUserID[id.userID]; item != nil {
			return sameIDConflict(item, id)
		}
	}
	inFile := make(map[runID]bool, len(l.Items))
	for i := range l.Items {
		inFile[l.Items[i].id] = true
	}
	removed := slices.DeleteFunc(slices.Clone(l.stored), func(run storedRun) bool { return inFile[run.id] })
	if len(removed) == 0 {
		return nil
	}

	openings, byWords := map[string]bool{}, map[string]*Item{}
	for _, item := range slices.Backward(lines.all) { // so that the first of several is reported
		openings[openingWords(item.Prompt)] = true
		byWords[words(item.Prompt)] = item
	}
	for _, run := range removed {
		sameID := lines.byUserID[run.id.userID]
		if sameID == nil && !openings[words(run.Prompt)] {
			continue
		}
		records, err := l.read(ctx, run.id)
		if err != nil {
			return err
		}
		mayWrite := l.mayWrite(run, records)
		if sameID != nil && (run.Stop.Ended() || mayWrite) {
			return sameIDConflict(sameID, run.id)
		}
		// A spreadsheet makes such edits by itself, by saving 10.50 as 10.5.
		if item := byWords[words(promptOf(records))]; item != nil && mayWrite {
			return conflictf("line %d has the prompt of run %s, but other fields or punctuation, and would repeat what that run changed or may yet change"+editAdvice,
				item.Number, run.id)
		}
	}
	return l.checkLegacyEdits(ctx, lines, removed)
}

// maxLegacyComparisons keeps checkLegacyEdits to a few seconds. The newest runs are compared first.
const maxLegacyComparisons = 5_000_000

// checkLegacyEdits finds a line whose prompt was edited since its legacy run. Such a run has no
// digest of the line's id, so each new line that has an id is hashed with the run's prompt in
// place of its own, to see whether that gives the run's digest.
func (l *loader) checkLegacyEdits(ctx context.Context, lines *newLines, removed []storedRun) error {
	var withoutPrompts map[*Item][]byte
	var text []byte
	comparisons := 0
	for _, run := range removed {
		if !run.id.isLegacy() || len(lines.byUserID) == 0 || comparisons > maxLegacyComparisons {
			continue
		}
		records, err := l.read(ctx, run.id)
		if err != nil {
			return err
		}
		if !run.Stop.Ended() && !l.mayWrite(run, records) {
			continue
		}
		if withoutPrompts == nil {
			withoutPrompts = map[*Item][]byte{}
			for _, item := range lines.byUserID {
				withoutPrompts[item] = item.withoutPrompt()
			}
		}
		prompt := appendPart(nil, promptOf(records))
		for item, start := range withoutPrompts {
			text = append(append(text[:0], start...), prompt...)
			if digest(text, lineDigits) == run.id.line {
				return sameIDConflict(item, run.id)
			}
		}
		comparisons += len(withoutPrompts)
	}
	return nil
}

// checkOtherBatches refuses a file that seems to be another batch's under a new name: one whose
// lines all ended there, or that has a line which may have written there.
func (l *loader) checkOtherBatches(ctx context.Context, lines *newLines) error {
	const advice = ". Nothing was run; to go on with that batch, add --batch %q; to run every line anew, add --batch %q"
	ended := map[*Item]bool{}
	for run, err := range l.listRuns(ctx, "-") {
		if err != nil {
			return err
		}
		if run.id.batch == l.Name {
			continue
		}
		if !l.isOwn(run.id) {
			err := l.checkOtherProject(ctx, lines, run)
			if err != nil {
				return err
			}
			continue
		}
		item, records, err := l.lineOfOtherBatch(ctx, lines, run)
		if err != nil {
			return err
		}
		if item == nil {
			continue
		}
		if l.mayWrite(run, records) {
			return conflictf("line %d was already submitted in the batch %q, as %s, and would repeat what that run changed or may yet change"+advice,
				item.Number, run.id.batch, run.id, run.id.batch, l.Name)
		}
		if run.Stop.Ended() && lines.sameLine(run) == item {
			ended[item] = true
		}
		if len(ended) == len(l.Items) {
			return conflictf("every line has already finished under another name, line %d in the batch %q"+advice,
				item.Number, run.id.batch, run.id.batch, l.Name)
		}
	}
	return nil
}

// lineOfOtherBatch returns the new line that a run of another batch was for, if any, and the
// run's records. A line matches if it is the same, or has the same id, the same words in its
// prompt and the same text in its context.
func (l *loader) lineOfOtherBatch(ctx context.Context, lines *newLines, run storedRun) (*Item, []journal.Record, error) {
	item := lines.sameLine(run)
	exact := item != nil
	if !exact {
		item = lines.byUserID[run.id.userID]
		if item == nil || openingWords(item.Prompt) != words(run.Prompt) {
			return nil, nil, nil
		}
	}
	records, err := l.read(ctx, run.id)
	if len(records) == 0 {
		return nil, nil, err
	}
	began := startOf(records).Context
	if _, differs := firstDifference(began, item.Context, l.ContextKeys); differs {
		return nil, nil, nil
	}
	if exact {
		return item, records, nil
	}
	if words(promptOf(records)) == words(item.Prompt) && sameText(began, item.Context) {
		return item, records, nil
	}
	return nil, nil, nil
}

// sameText reports whether two contexts agree on the keys that both have, apart from values that
// start with a digit. A spreadsheet may have rewritten those, as numbers or dates.
func sameText(a, b toolgate.Context) bool {
	for key, value := range a {
		other, shared := b[key]
		if !shared {
			continue
		}
		x, y := words(encode(value)), words(encode(other))
		if x != y && !(startsWithDigit(x) && startsWithDigit(y)) {
			return false
		}
	}
	return true
}

func startsWithDigit(text string) bool { return strings.IndexFunc(text, unicode.IsDigit) == 0 }

// checkOtherProject refuses a line that may have written under another project's id, unless that
// project is evidently a different one, because its config is another file on this machine.
// Otherwise it may be this project, checked out without its id file.
func (l *loader) checkOtherProject(ctx context.Context, lines *newLines, run storedRun) error {
	item, records, err := l.lineOfOtherBatch(ctx, lines, run)
	if item == nil || !l.mayWrite(run, records) {
		return err
	}
	other := startOf(records).Project
	if isOtherFile(other.Config, l.project.Config) {
		return nil
	}
	return conflictf("line %d was already submitted as %s, by a project with the id %q, and would repeat what that run changed or may yet change. "+
		"Nothing was run; if this is the same project, put \"project: %s\" in the config; if it is not, name a new batch with --batch",
		item.Number, run.id, other.ID, other.ID)
}

// isOtherFile reports whether a file exists at path, and is not the one at own.
func isOtherFile(path, own string) bool {
	info, err := os.Stat(path)
	if err != nil {
		return false
	}
	ownInfo, err := os.Stat(own)
	return err != nil || !os.SameFile(info, ownInfo)
}
