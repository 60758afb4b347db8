package store

import "strings"

// manyRuns is the number of candidates from which a text counts as common. A list then does
// better to read from the newest run until its page is full.
const manyRuns = 200

func (*sqlite) narrow(c *conn, w *where, text string) error {
	query := trigrams(text)
	if query == "" {
		return nil
	}
	var count int
	var numbers string
	_, err := c.get(`SELECT count(*), coalesce(group_concat(rowid), '')
		FROM (SELECT rowid FROM toolgate_search WHERE toolgate_search MATCH ? LIMIT ?)`, []any{list(query), manyRuns}, &count, &numbers)
	w.and(count < manyRuns, `number IN (`+numbers+`)`)
	return err
}

// PostgreSQL has no index for part of a text, short of an extension.
func (*postgres) narrow(*conn, *where, string) error { return nil }

// trigrams returns an FTS5 query for all of a text's sequences of three characters.
func trigrams(text string) string {
	var terms []string
	for runes := []rune(text); len(runes) >= 3; runes = runes[1:] {
		terms = append(terms, `"`+strings.ReplaceAll(string(runes[:3]), `"`, `""`)+`"`)
	}
	return strings.Join(terms, " ")
}
