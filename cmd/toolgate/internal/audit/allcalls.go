package audit

import (
	"context"
	"slices"
	"strconv"

	"github.com/toolgate/toolgate/journal"
)

// earlierCalls is what all_calls reads in an audit: the calls of the conversations judged so far.
type earlierCalls struct {
	index         journal.MemoryIndex
	conversations int
}

// add takes in the records of a conversation that has been judged.
func (e *earlierCalls) add(indexes []journal.Index, start journal.Start, records []journal.Record) {
	if e.conversations == 0 {
		for _, index := range indexes {
			e.index.Add(index)
		}
	}
	e.conversations++
	records = slices.Insert(records, 0, journal.Record{Kind: journal.KindStart, Start: &start})
	for i := range records {
		records[i].Seq = int64(i + 1)
	}
	e.index.Fill(strconv.Itoa(e.conversations), records)
}

// ReadIndex allows for logs that are not in order of time. A rule about the last day also sees the day
// after, so that two calls are held against each other whichever is judged first, but no later calls.
func (e *earlierCalls) ReadIndex(_ context.Context, queries []journal.KeyQuery) (answers []journal.KeyCalls, _ error) {
	for i, query := range queries {
		until := query.Since
		if !until.IsZero() {
			until = until.Add(2 * query.Index.Within)
		}
		answer, err := e.index.ReadUntil(queries[i:i+1], until)
		if err != nil {
			return nil, err
		}
		answers = append(answers, answer...)
	}
	return answers, nil
}
