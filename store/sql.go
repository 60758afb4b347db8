package store

import (
	"strings"
	"unicode/utf8"
)

// longestText keeps an entry of two texts within what a PostgreSQL index takes.
const longestText = 1200

// storable returns a text as both databases can keep it. What must come back exactly whatever
// it holds, such as a record, is stored as bytes.
func storable(text string) string {
	if len(text) <= longestText && utf8.ValidString(text) && strings.IndexByte(text, 0) < 0 {
		return text
	}
	text = strings.ReplaceAll(text[:min(len(text), longestText)], "\x00", " ")
	return strings.ToValidUTF8(text, "?")
}

// A list is names, one to a line. Unlike a text, it is never cut.
type list string

func listOf(names []string) list { return list(strings.Join(names, "\n")) }

func (l list) names() []string {
	if l == "" {
		return nil
	}
	return strings.Split(string(l), "\n")
}

func storableArgs(args []any) []any {
	for i, arg := range args {
		switch arg := arg.(type) {
		case string:
			if text := storable(arg); text != arg {
				args[i] = text
			}
		case list:
			args[i] = string(arg)
		}
	}
	return args
}

// A where is a WHERE clause in the making.
type where struct {
	terms []string
	args  []any
}

// and adds a term if it applies.
func (w *where) and(applies bool, term string, args ...any) {
	if applies {
		w.terms, w.args = append(w.terms, term), append(w.args, args...)
	}
}

func (w *where) String() string {
	if len(w.terms) == 0 {
		return ""
	}
	return " WHERE " + strings.Join(w.terms, " AND ")
}

// atMost returns the argument of a LIMIT, given 0 for none.
func atMost(limit int) int64 {
	if limit <= 0 {
		return 1 << 62
	}
	return int64(limit)
}

func bit(set bool) int64 {
	if set {
		return 1
	}
	return 0
}
