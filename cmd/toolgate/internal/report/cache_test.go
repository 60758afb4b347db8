package report_test

import (
	"errors"
	"testing"

	"github.com/toolgate/toolgate/cmd/toolgate/internal/report"
	"github.com/toolgate/toolgate/internal/testkit/storetest"
	"github.com/toolgate/toolgate/llm"
	"github.com/toolgate/toolgate/spend"
	"github.com/toolgate/toolgate/store"
	tt "github.com/toolgate/toolgate/toolgatetest"
)

func TestEachKeyHasItsOwnSavings(t *testing.T) {
	ctx, db := t.Context(), storetest.Open(t, storetest.SQLite(t))
	question := &llm.Request{MaxTokens: 10, Messages: []llm.Message{{Role: llm.User, Content: llm.Content{llm.Text("Hi")}}}}
	for name, tokens := range map[string]llm.Tokens{"reads": {CacheRead: 1_000_000}, "writes": {CacheWrite: 1_000_000}} {
		_, createErr := db.Keys().Create(ctx, store.Key{Name: name})
		key, findErr := report.FindKey(ctx, db, name)
		if err := errors.Join(createErr, findErr); err != nil {
			t.Fatal(err)
		}
		account, err := spend.NewMeter(db.Ledger(), nil).Open(ctx, spend.Scope{Run: name, Owner: name, Budgets: []spend.Budget{key.Budget}})
		if err == nil {
			_, _, err = account.Send(ctx, tt.New(t, tt.Text("Hi.").Usage(llm.Usage{Tokens: tokens})).Model(), question, spend.Prior{}, nil)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	keys, err := report.Keys(ctx, db)
	if err != nil || keys[0].Saved != 190*spend.Cent || keys[1].Saved != -50*spend.Cent {
		t.Errorf("got %+v: %v", keys, err)
	}
}
