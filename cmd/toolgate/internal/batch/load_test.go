package batch_test

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/cmd/toolgate/internal/batch"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/spend"
)

// countingStore counts each use of its journal or ledger.
type countingStore struct {
	toolgate.Store
	uses atomic.Int64
}

func (s *countingStore) Journal() journal.Store { s.uses.Add(1); return s.Store.Journal() }
func (s *countingStore) Ledger() spend.Ledger   { s.uses.Add(1); return s.Store.Ledger() }

func numberedLines(count int) []batch.Line {
	lines := make([]batch.Line, count)
	for i := range lines {
		lines[i] = batch.Line{Number: i + 1, ID: fmt.Sprint("T-", i), Prompt: fmt.Sprint("Refund order ", i)}
	}
	return lines
}

func load(t testing.TB, store toolgate.Store, lines []batch.Line) *batch.Batch {
	t.Helper()
	b := batch.New("b", lines)
	err := b.Load(t.Context(), batch.Submission{Store: store, Project: journal.Project{ID: "shop"}, NamedAfterFile: true})
	if err != nil {
		t.Fatal(err)
	}
	return b
}

func TestANewLineCostsNoQueryOfItsOwn(t *testing.T) {
	queries := func(lines int) int64 {
		store := &countingStore{Store: toolgate.NewMemoryStore()}
		load(t, store, numberedLines(lines))
		return store.uses.Load()
	}
	if few, many := queries(2), queries(2000); many != few {
		t.Errorf("2 lines took %d queries, and 2,000 took %d", few, many)
	}
}

func TestRunsAreFoundPastTheFirstPageOfTheList(t *testing.T) {
	store, lines := toolgate.NewMemoryStore(), numberedLines(5001)
	err := load(t, store, lines).Queue(t.Context(), func(ctx context.Context, item *batch.Item, options []toolgate.RunOption) error {
		_, err := toolgate.Prepare(ctx, store, item.Prompt, append(options, toolgate.RunID(item.Stop.Run))...)
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	for _, item := range load(t, store, lines).Items {
		if item.Stop.Reason != batch.Running {
			t.Fatalf("line %d is %s", item.Number, item.Stop.Reason)
		}
	}
}
