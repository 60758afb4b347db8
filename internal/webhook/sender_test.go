package webhook_test

import (
	"bytes"
	"database/sql"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/toolgate/toolgate/internal/redact"
	"github.com/toolgate/toolgate/internal/testkit/storetest"
	"github.com/toolgate/toolgate/internal/testkit/webhooktest"
	"github.com/toolgate/toolgate/internal/webhook"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/llm"
	"github.com/toolgate/toolgate/spend"
	"github.com/toolgate/toolgate/store"
	tt "github.com/toolgate/toolgate/toolgatetest"
)

func configFor(t testing.TB, receivers ...*webhooktest.Receiver) webhook.Config {
	key, err := webhook.ParseSecret(webhooktest.Secret)
	must(t, err)
	config := webhook.Config{Policy: redact.NewPolicy(nil, []string{"card"}), Dashboard: "https://ui.example/"}
	for _, r := range receivers {
		config.Endpoints = append(config.Endpoints, webhook.Endpoint{URL: r.URL, Key: key, Events: webhook.EventTypes})
	}
	return config
}

func startSender(t testing.TB, s *store.Store, config webhook.Config, log *slog.Logger) *webhook.Sender {
	sender := webhook.NewSender(s, log)
	t.Cleanup(func() { sender.Close() })
	must(t, sender.Configure(t.Context(), config))
	return sender
}

var quiet = slog.New(slog.DiscardHandler)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantAll(t *testing.T, body string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(body, part) {
			t.Errorf("%s lacks %s", body, part)
		}
	}
}

// record starts an external run with the records.
func record(t testing.TB, s *store.Store, run string, records ...journal.Record) {
	t.Helper()
	start := journal.Record{Kind: journal.KindStart, Start: &journal.Start{Run: run, Owner: "shop", Via: "gateway", Context: journal.Context{"customer": "c-17"}}}
	records = append([]journal.Record{start}, records...)
	for i := range records {
		records[i].Time = time.Now()
	}
	must(t, s.External().Extend(t.Context(), &journal.Log{Summary: journal.Summary{Run: run, Owner: "shop"}}, journal.Extension{Records: records}))
}

func call(id string, verdict journal.Verdict, input string, faults ...journal.Fault) journal.Record {
	return journal.Record{Kind: journal.KindCall, Call: &journal.Call{ID: id, Tool: "refund", Input: json.RawMessage(input),
		Verdict: verdict, Faults: faults, Direct: true, External: &journal.External{}}}
}

func TestEventsOfCalls(t *testing.T) {
	storetest.Each(t, func(t *testing.T, location string) {
		t.Parallel()
		s, r := storetest.Open(t, location), webhooktest.New(t)
		record(t, s, "before-anybody-asked", call("c0", journal.Refused, `{}`))
		must(t, webhook.Subscribe(t.Context(), s, configFor(t, r).Endpoints))

		observed := call("c4", journal.Refused, `{}`)
		observed.Call.Overrule()
		record(t, storetest.Open(t, location), "run 1&", // as another process would
			call("c1", journal.Pending, `{"amount":120.50,"card":"4111111111111111","note":"<!channel> 4111111111111111"}`),
			call("c2", journal.Refused, `{"amount":"`+strings.Repeat("9", 1<<20)+`"}`, journal.Fault{Rule: "limit", Message: "Not to 4111111111111111."}),
			call("c3", journal.Pending, `{}`), journal.Record{Kind: journal.KindResult, Result: &journal.Result{ID: "c3", Status: journal.StatusNotRun}},
			observed)
		must(t, journal.Decide(t.Context(), s.Journal(), "run 1&", "shop", journal.Decision{ID: "c1", By: "ann@example.com", Reason: "Wrong card 4111111111111111"}))
		record(t, s, "deleted", call("c5", journal.Refused, `{"private":true}`))
		must(t, s.Journal().Delete(t.Context(), "deleted", "shop"))
		startSender(t, s, configFor(t, r), quiet)

		pending := r.Next(t)
		wantAll(t, pending.Body, `"type":"approval.pending"`, `"run":"run 1\u0026"`, `"owner":"shop"`, `"call":"c1"`, `"amount":120.50`, `"context":{"customer":"c-17"}`)
		const text = "A call to `refund` needs approval.\n" +
			"Input: `{ \"amount\": 120.50, \"card\": \"[redacted]\", \"note\": \"‹!channel› [redacted]\" }`\n" +
			"Run: `run 1＆`\nhttps://ui.example/run?id=run+1%26"
		if pending.Text != text {
			t.Errorf("the text is %q", pending.Text)
		}
		refused, decided, deleted := r.Next(t), r.Next(t), r.Next(t)
		wantAll(t, refused.Body, `"type":"call.refused"`, `"faults":[{"rule":"limit","message":"Not to [redacted]."}]`)
		wantAll(t, decided.Body, `"type":"approval.decided"`, `"tool":"refund"`, `"approved":false,"by":"ann@example.com"`, "was denied by `ann＠example․com`")
		wantAll(t, deleted.Body, `"data":{"run":"deleted","owner":"shop","call":"c5"}`)
		if all := pending.Body + refused.Body + decided.Body; showsCard(all) || len(all) > 4000 {
			t.Errorf("the payloads are %.4000s", all)
		}
	})
}

var timeOfDay = regexp.MustCompile(`T\d\d:\d\d:\d\d\.\d+`)

// showsCard leaves times out, because a fraction of a second can have the card's digits.
func showsCard(payloads string) bool {
	return strings.Contains(timeOfDay.ReplaceAllString(payloads, ""), "4111")
}

func TestEventsOfBudgets(t *testing.T) {
	storetest.Each(t, func(t *testing.T, location string) {
		t.Parallel()
		s, r := storetest.Open(t, location), webhooktest.New(t)
		startSender(t, s, configFor(t, r), quiet)
		const dollar = spend.USD(1e9)
		open := func(run string, budget spend.Budget) *spend.Account {
			account, err := spend.NewMeter(s.Ledger(), nil).Open(t.Context(), spend.Scope{Run: run, Budgets: []spend.Budget{budget}, Context: map[string]any{"card": "4111"}})
			must(t, err)
			return account
		}
		pay := func(account *spend.Account) {
			if hold, err := account.HoldTool(t.Context(), "search", 9*dollar); err == nil {
				must(t, hold.Charge(t.Context()))
			}
		}
		for _, c := range []struct {
			budget spend.Budget
			want   string
		}{
			{spend.Budget{Name: "team", Day: 10 * dollar}, `"budget":"team","period":"day"`},
			{spend.Budget{Run: 10 * dollar}, `,"period":"run"`},
			{spend.Budget{Name: store.RunBudgetPrefix + "r", Total: 10 * dollar}, `","period":"run"`},
			{spend.Budget{Per: "card", Month: 10 * dollar}, `"budget":"per:card=[redacted]","period":"month"`},
		} {
			account := open("r", c.budget)
			pay(account)
			pay(account)
			alert, exceeded := r.Next(t), r.Next(t)
			wantAll(t, alert.Body, `"type":"budget.alert"`, c.want, `"cap_usd":"10`, `"spent_usd":"9`)
			wantAll(t, exceeded.Body, `"type":"budget.exceeded"`, c.want)
			if showsCard(alert.Body + exceeded.Body) {
				t.Errorf("the card is in %s or %s", alert.Body, exceeded.Body)
			}
			pay(account) // a repeat would be the next event
		}

		counted := open("counted", spend.Budget{ToolCalls: 1})
		pay(counted)
		pay(counted)
		wantAll(t, r.Next(t).Body, `"type":"budget.exceeded"`, "allows 1 tool calls")

		model := tt.New(t, tt.Text("As I was").Stop(llm.StopMaxTokens).Tokens(10, 10)).Model()
		request := &llm.Request{MaxTokens: 60_000, Messages: []llm.Message{{Role: llm.User, Content: llm.Content{llm.Text("Hello")}}}}
		_, _, err := open("cut", spend.Budget{Run: dollar / 10}).Send(t.Context(), model, request, spend.Prior{}, nil)
		must(t, err)
		wantAll(t, r.Next(t).Body, `"type":"budget.exceeded"`, "cut off")
	})
}

func TestSendersShareTheWork(t *testing.T) {
	storetest.Each(t, func(t *testing.T, location string) {
		t.Parallel()
		r := webhooktest.New(t)
		for range 3 {
			startSender(t, storetest.Open(t, location), configFor(t, r), quiet)
		}
		var calls []journal.Record
		for i := range 50 {
			calls = append(calls, call(fmt.Sprint("c", i), journal.Refused, `{}`))
		}
		record(t, storetest.Open(t, location), "r", calls...)
		seen := map[string]bool{}
		for range calls {
			seen[r.Next(t).ID] = true
		}
		if len(seen) != len(calls) {
			t.Errorf("%d of the first %d requests were for different events", len(seen), len(calls))
		}
	})
}

func TestReceiversThatFail(t *testing.T) {
	t.Parallel()
	location := storetest.SQLite(t)
	s := storetest.Open(t, location)
	hung, picky, moved, elsewhere := webhooktest.New(t), webhooktest.New(t), webhooktest.New(t), webhooktest.New(t)
	hung.Intercept(func(_ http.ResponseWriter, r *http.Request) bool {
		<-r.Context().Done()
		return true
	})
	var refusedID atomic.Value
	picky.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		first := refusedID.CompareAndSwap(nil, r.Header.Get("webhook-id"))
		if first {
			http.Error(w, "what the receiver wrote", http.StatusBadRequest)
		}
		return first
	})
	moved.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		http.Redirect(w, r, elsewhere.URL, http.StatusTemporaryRedirect)
		return true
	})
	elsewhere.Intercept(func(http.ResponseWriter, *http.Request) bool {
		t.Error("a redirect was followed")
		return true
	})
	var log bytes.Buffer
	sender := startSender(t, s, configFor(t, hung, picky, moved), slog.New(slog.NewTextHandler(&log, nil)))
	record(t, s, "r", call("c1", journal.Refused, `{}`), call("c2", journal.Refused, `{}`))

	wantAll(t, picky.Next(t).Body, `"call":"c2"`)
	if again := picky.Next(t); again.ID != refusedID.Load() {
		t.Errorf("the second attempt has the id %s, and the first had %s", again.ID, refusedID.Load())
	}
	must(t, sender.Close())
	hung.Intercept(nil)
	startSender(t, s, configFor(t, hung), quiet)
	wantAll(t, hung.Next(t).Body+hung.Next(t).Body, `"call":"c1"`, `"call":"c2"`)

	wantAll(t, log.String(), "answered 400", "answered 307")
	written := log.String()
	for _, suffix := range []string{"", "-wal"} {
		data, _ := os.ReadFile(location + suffix)
		written += string(data)
	}
	for _, secret := range []string{webhooktest.Token, webhooktest.Secret[6:], "what the receiver wrote"} {
		if strings.Contains(written, secret) {
			t.Errorf("the log or the store has %q", secret)
		}
	}
}

func TestTheQueueIsSweptWithNoSender(t *testing.T) {
	location := storetest.SQLite(t)
	s, endpoints := storetest.Open(t, location), configFor(t, webhooktest.New(t)).Endpoints
	must(t, webhook.Subscribe(t.Context(), s, endpoints))
	record(t, s, "r", call("c1", journal.Refused, `{}`))
	db, err := sql.Open("sqlite", location)
	must(t, err)
	defer db.Close()
	queued := func() (n int) {
		must(t, db.QueryRow(`SELECT count(*) FROM toolgate_outbox`).Scan(&n))
		return n
	}
	before := queued()
	for _, table := range []string{"toolgate_outbox", "toolgate_subscriptions"} {
		_, err := db.Exec(`UPDATE `+table+` SET expires = expires - ?`, store.DeliveryLifetime.Milliseconds())
		must(t, err)
	}
	must(t, webhook.Subscribe(t.Context(), s, endpoints))
	if after := queued(); before != 1 || after != 0 {
		t.Errorf("the queue had %d events, and then %d", before, after)
	}
}

func TestARunThatGrowsOrIsReplacedBetweenEvents(t *testing.T) {
	s, r := storetest.Open(t, storetest.SQLite(t)), webhooktest.New(t)
	startSender(t, s, configFor(t, r), quiet)
	record(t, s, "r", call("c1", journal.Refused, `{"card":"4111-4111"}`))
	wantAll(t, r.Next(t).Body, `"call":"c1"`)

	log := &journal.Log{Summary: journal.Summary{Run: "r", Owner: "shop"}}
	must(t, s.External().Refresh(t.Context(), log))
	more := []journal.Record{call("c2", journal.Refused, `{"note":"4111-4111 5222-5222"}`), call("c3", journal.Admitted, `{"card":"5222-5222"}`)}
	more[0].Time, more[1].Time = time.Now(), time.Now()
	must(t, s.External().Extend(t.Context(), log, journal.Extension{Records: more}))
	wantAll(t, r.Next(t).Body, `"note":"[redacted] [redacted]"`, `"context":{"customer":"c-17"}`)

	must(t, s.Journal().Delete(t.Context(), "r", "shop"))
	record(t, s, "r", call("c1", journal.Refused, `{"n":1}`), call("c2", journal.Admitted, `{}`), call("c3", journal.Admitted, `{}`), call("c4", journal.Admitted, `{}`))
	wantAll(t, r.Next(t).Body, `"input":{"n":1}`)
}

// BenchmarkEventsOfOneRun has about the same time for an event at each length.
func BenchmarkEventsOfOneRun(b *testing.B) {
	for _, events := range []int{250, 4000} {
		b.Run(fmt.Sprint(events), func(b *testing.B) {
			s, r := storetest.Open(b, storetest.SQLite(b)), webhooktest.New(b)
			startSender(b, s, configFor(b, r), quiet)
			for n := 0; b.Loop(); n++ {
				var calls []journal.Record
				for i := range events {
					calls = append(calls, call(fmt.Sprint("c", i), journal.Refused, fmt.Sprintf(`{"card":"4111-%d"}`, i)))
				}
				record(b, s, fmt.Sprint("r", n), calls...)
				r.Next(b)
				began := time.Now()
				for range events - 1 {
					r.Next(b)
				}
				b.ReportMetric(float64(time.Since(began).Microseconds())/float64(events-1), "µs/event")
			}
		})
	}
}
