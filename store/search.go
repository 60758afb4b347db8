package store

import (
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/toolgate/toolgate/journal"
)

// A search for words that many runs have reads from the newest run until its page is full. One for
// rarer words first asks an index of trigrams for candidates. Either way, each text is then checked.

const (
	// A search is common if it matches sampleHits of a sample of sampleRuns.
	sampleRuns, sampleHits = 50, 5
	// manyRuns is the number of candidates from which they are no help. With 100,000 runs, reading
	// that many takes about as long as finding a page of them without the index.
	manyRuns = 2000
	// indexedBytes is how much of the words the index is asked about.
	indexedBytes = 200
)

func saveSearchText(t *tx, run runRef, text string) error {
	if text == "" {
		return nil
	}
	return t.exec(`INSERT INTO toolgate_texts VALUES (`+run.sql+`, ?) ON CONFLICT (run) DO UPDATE SET search = excluded.search`, run.arg, list(text))
}

// hasWords is the condition that the column search has all of the words.
func (db *database) hasWords(words []string) (condition string, args []any) {
	const mostTerms = 8 // beyond that, one form of statement serves for any number
	if len(words) > mostTerms {
		return `NOT EXISTS (SELECT 1 FROM ` + db.elements() + ` WHERE {find}(search, a.value) = 0)`, []any{jsonList(words)}
	}
	for _, word := range words {
		args = append(args, list(word))
	}
	return strings.Join(slices.Repeat([]string{`{find}(search, ?) > 0`}, len(words)), ` AND `), args
}

// search adds to a list's conditions that its runs have the words. It reports whether those are few.
func (db *database) search(c *conn, w *where, f journal.Filter) (few bool, _ error) {
	words, prefix := f.Words(), f.IDPrefix()
	if len(words) == 0 {
		return false, nil
	}
	condition, args := db.hasWords(words)
	// As a value and not a join, which a planner might start from by reading every text.
	hasText := `(SELECT ` + condition + ` FROM toolgate_texts WHERE run = r.number)`
	w.and(prefix == "", hasText, args...)
	w.and(prefix != "", `coalesce(`+hasText+`, {find}(r.id, ?) = 1)`, append(slices.Clone(args), list(prefix))...)

	indexed := indexedWords(words)
	if len(indexed) == 0 {
		return false, nil
	}
	if common, err := isCommon(c, condition, args); common || err != nil {
		return false, err
	}
	var candidates []string
	var number string
	collect := func(query string, args ...any) error {
		return c.each(query+` LIMIT `+strconv.Itoa(manyRuns), args, []any{&number}, func() error {
			candidates = append(candidates, number)
			return nil
		})
	}
	query, arg := db.textsWith(indexed)
	err := collect(query, arg)
	if err == nil && prefix != "" {
		err = collect(`SELECT CAST(number AS text) FROM toolgate_runs WHERE id BETWEEN ? AND ?`, prefix, prefix+string(utf8.MaxRune))
	}
	few = len(candidates) < manyRuns
	w.and(few, `r.number IN (SELECT CAST(a.value AS bigint) FROM `+db.elements()+`)`, jsonList(append(candidates, "0")))
	return few, err
}

// isCommon spares the index a search for which it would list much of the store. It samples the oldest
// runs too, since a few recent ones about one order do not make that order common.
func isCommon(c *conn, condition string, args []any) (bool, error) {
	for _, order := range []string{`DESC`, `ASC`} {
		var hits int
		_, err := c.get(`SELECT count(*) FROM (SELECT search FROM toolgate_texts ORDER BY run `+order+` LIMIT `+strconv.Itoa(sampleRuns)+`) AS sample
			WHERE `+condition, slices.Clone(args), &hits)
		if err != nil || hits < sampleHits {
			return false, err
		}
	}
	return true, nil
}

// indexedWords returns those of the words, or their starts, that the index is asked about.
func indexedWords(words []string) (indexed []string) {
	room := indexedBytes
	for _, word := range words {
		if word = strings.ToValidUTF8(word[:min(len(word), room)], ""); utf8.RuneCountInString(word) >= 3 {
			indexed, room = append(indexed, word), room-len(word)
		}
	}
	return indexed
}

func trigrams(words []string) (found []string) {
	for _, word := range words {
		for runes := []rune(word); len(runes) >= 3; runes = runes[1:] {
			found = append(found, string(runes[:3]))
		}
	}
	return found
}

func (*sqlite) textsWith(words []string) (string, list) {
	terms := trigrams(words)
	for i, term := range terms {
		terms[i] = `"` + strings.ReplaceAll(term, `"`, `""`) + `"`
	}
	return `SELECT CAST(rowid AS text) FROM toolgate_search WHERE toolgate_search MATCH ?`, list(strings.Join(terms, " "))
}

func (*postgres) textsWith(words []string) (string, list) {
	return `SELECT CAST(run AS text) FROM toolgate_texts WHERE toolgate_trigrams(search) @> string_to_array(?, ' ')`, list(strings.Join(trigrams(words), " "))
}
