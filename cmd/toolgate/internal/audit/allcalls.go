package audit

import (
	"strconv"
	"sync"
	"time"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/journal"
)

// earlierCalls is what all_calls reads in an audit: the calls of the conversations judged so far.
type earlierCalls struct {
	mu            sync.Mutex // held while a conversation is judged
	index         journal.MemoryIndex
	conversations int
}

// add takes in the records of a conversation that has been judged.
func (e *earlierCalls) add(indexes []journal.Index, start journal.Start, at time.Time, records []journal.Record) {
	if e.conversations == 0 {
		for _, index := range indexes {
			e.index.Add(index)
		}
	}
	e.conversations++
	records = append([]journal.Record{{Kind: journal.KindStart, Start: &start}}, records...)
	for i := range records {
		records[i].Seq, records[i].Time = int64(i+1), at
	}
	e.index.Fill(strconv.Itoa(e.conversations), records)
}

// timeOf returns when a conversation took place, or zero if its context does not say.
func timeOf(context toolgate.Context) time.Time {
	text, _ := context["now"].(string)
	at, _ := time.Parse(time.RFC3339, text) // a contract that reads it reports a bad one
	return at
}
