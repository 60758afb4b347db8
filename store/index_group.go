package store

import (
	"maps"

	"github.com/toolgate/toolgate/journal"
)

// On PostgreSQL each overtaken verdict makes its whole group try again. So a group leaves out those that it
// can foresee. After a wrong guess it also reads the versions of all its keys, to find the rest in one step.

// groupKeys is what a guessing transaction knows of the keys of indexes.
type groupKeys struct {
	read     map[journal.Key]bool  // by the verdicts of its jobs
	added    map[journal.Key]bool  // those that its jobs give a call
	versions map[journal.Key]int64 // as they were just before this try; nil in the first
}

// reserve returns nil if a job may go on in the group.
func (g *groupKeys) reserve(basis map[journal.Key]int64, added map[journal.Key]bool) error {
	for key, version := range basis {
		if current, isKnown := g.versions[key]; isKnown && current != version {
			return refuse(journal.ErrKeyOvertaken)
		}
		if g.added[key] { // it is overtaken unless that earlier job fails
			return errAlone
		}
	}
	if g.added == nil {
		g.read, g.added = map[journal.Key]bool{}, map[journal.Key]bool{}
	}
	for key := range basis {
		g.read[key] = true
	}
	maps.Copy(g.added, added)
	return nil
}

// readVersions takes the keys that the verdicts of the last try read.
func (t *tx) readVersions(keys map[journal.Key]bool) error {
	if len(keys) == 0 {
		return nil
	}
	t.keys.versions = make(map[journal.Key]int64, len(keys))
	var names []string
	for key := range keys {
		t.keys.versions[key] = 0 // unless it has a row
		names = append(names, string(key))
	}
	var key string
	var version int64
	return t.guesses.aside().each(`SELECT key, version FROM `+t.db.elements()+` CROSS JOIN toolgate_index_keys WHERE key = a.value`,
		[]any{jsonList(names)}, []any{&key, &version}, func() error {
			t.keys.versions[journal.Key(key)] = version
			return nil
		})
}
