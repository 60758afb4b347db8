package dashboard_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/cmd/toolgate/internal/dashboard"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/spend"
	"github.com/toolgate/toolgate/toolgatetest"
)

// runWith is [shop.run] with options.
func (s *shop) runWith(id string, replies []toolgatetest.Reply, options ...toolgate.RunOption) {
	s.Helper()
	s.model.Add(replies...)
	must(s.agent.Run(s.Context(), "Go", append(options, toolgate.RunID(id))...))(s)
}

func (b browser) lists(runs ...string) {
	b.T.Helper()
	b.Until(fmt.Sprintf(`[...document.querySelectorAll("tr[data-key]")].map((row) => row.dataset.key).join() == %q`, strings.Join(runs, ",")))
}

func TestFortyCallsTakeTwoKeysEach(t *testing.T) {
	inBrowser(t, func(s *shop, b browser) {
		s.broken.Store(true) // the runs need not go on
		for i := range 10 {
			calls := refund(4*i + 1)
			for j := 2; j <= 4; j++ {
				calls = calls.Call("refund", fmt.Sprintf(`{"amount":%d}`, 4*i+j))
			}
			s.run(fmt.Sprint("r", i), "Refund", calls)
		}
		b.open(s.url + "approvals")
		b.Until(`document.querySelector("#waiting").innerText == "40"`)
		b.Do(chromedp.KeyEvent(strings.Repeat("j"+kb.Enter, 40)))
		b.Until(`document.querySelectorAll("[data-state=decided]").length == 40`)
		b.Sees("Nothing is waiting")
		b.Sees("40 approved and not run")
	})
}

func TestARuleLeadsToItsRefusalInALongRun(t *testing.T) {
	inBrowser(t, func(s *shop, b browser) {
		replies := []toolgatetest.Reply{refund(500), toolgatetest.Call("stock", "{}")}
		for i := range 100 {
			replies = append(replies, toolgatetest.Call("get_order", fmt.Sprintf(`{"order":"%d"}`, i)))
		}
		stock := toolgate.Func("stock", "Counts.", func(context.Context, struct{}) (int, error) { return -1, nil },
			toolgate.Ensure("not-negative", func(int, *toolgate.Call, *toolgate.History) error { return errors.New("it is below zero") }))
		s.runWith("long", append(replies, toolgatetest.Text("All checked.")), toolgate.WithTools(stock))
		s.run("other", "Hello", toolgatetest.Text("Hi."))

		b.open(s.url + "run?id=long")
		b.Until(`document.querySelector("#answer").innerText.includes("All checked.") && document.querySelectorAll(".step").length == 200`)
		b.Until(`/within-total.*not-negative/s.test(document.querySelector("#breaches").innerText)`)
		for _, rule := range []string{"within-total", "not-negative"} {
			b.open(s.url)
			b.Press(`[href^="runs?rule=` + rule + `"]`)
			b.lists("long")
			b.Sees(rule)
			b.Press("tbody td > a")
			b.Until(fmt.Sprintf(`document.querySelector("#sought").parentElement.innerText.includes("Rule %s")`, rule))
			b.Until(`document.querySelector("#sought").getBoundingClientRect().top < innerHeight`)
		}
		b.open(s.url)
		b.Press(`[href="runs?tool=get_order"]`)
		b.lists("long")
	})
}

func TestSearchAndFilters(t *testing.T) {
	inBrowser(t, func(s *shop, b browser) {
		s.run("long", strings.Repeat("Some words. ", 400)+"The Kettle is blue.", toolgatetest.Text("Hi."))
		s.run("card", "Refund the kettle to 4242-4242", toolgatetest.Call("refund", `{"amount":5,"card":"4242-4242"}`))
		var answer toolgatetest.Hold
		s.model.Add(toolgatetest.Text("Hi.").Hold(toolgatetest.Before(), &answer))
		done := make(chan error)
		go func() {
			_, err := s.agent.Run(s.Context(), "Wait", toolgate.RunID("busy"))
			done <- err
		}()
		b.open(s.url + "runs?stop=running")
		b.lists("busy")
		wantNone(s.T, get(s, s.url+"runs?stop=stalled"), "busy</code>")
		answer.Release()
		must(0, <-done)(s)

		for query, want := range map[string][]string{"BLUE+kettle": {"long"}, "kettle": {"card", "long"}, "ettl+is": {"long"}, "4242-4242": nil, "kettle+42": nil} {
			b.open(s.url + "runs?q=" + query)
			b.lists(want...)
			if rows := strings.Count(get(s, s.url+"runs.csv?q="+query), "\n") - 1; rows != len(want) {
				s.Errorf("the CSV of %s has %d runs", query, rows)
			}
		}
		b.open(s.url + "runs")
		b.Sees("3 runs")
		b.Do(chromedp.Click(chromedp.CSS("[name=refused]")), chromedp.SendKeys(chromedp.CSS("#search"), "kettle"+kb.Enter))
		b.Sees("No run matches")
		evaluate[bool](b, "history.back(), true")
		b.lists("busy", "card", "long")
		b.Until(`!document.querySelector("#search").value && !document.querySelector("[name=refused]").checked`)
	})
}

func TestALiveRunKeepsTheReadersPlace(t *testing.T) {
	inBrowser(t, func(s *shop, b browser) {
		const longName = "look_up_the_order_of_a_customer_in_the_warehouse_system_by_id"
		lookUp := toolgate.Func(longName, "Looks.", func(context.Context, map[string]string) (string, error) { return strings.Repeat("line\n", 200), nil })
		s.runWith("r", []toolgatetest.Reply{toolgatetest.Call(longName, `{"note":"\u2764\ufe0f \ud83d\ude00"}`), toolgatetest.Text("First.")}, toolgate.WithTools(lookUp))
		say := func(text string) {
			s.model.Add(toolgatetest.Text(text))
			must(s.agent.Run(s.Context(), "More", toolgate.Resume("r"), toolgate.WithTools(lookUp)))(s)
		}
		b.Do(chromedp.EmulateViewport(360, 700), chromedp.Navigate(s.url+"run?id=r"))
		b.Until(`document.querySelector(".call .badge").getBoundingClientRect().right <= document.querySelector(".call .what").getBoundingClientRect().right + 1`)
		b.Press(".call summary")
		b.Sees("\u2764\ufe0f \U0001f600")
		const result = `document.querySelector(".exchange > :last-child pre")`
		evaluate[int](b, result+".scrollTop = 500")
		say("Second.")
		b.Sees("Second.")
		b.Until(result + ".scrollTop == 500")

		evaluate[bool](b, `getSelection().selectAllChildren(document.querySelector("h1")), true`)
		say("Third.")
		b.Sees("Updates are paused")
		evaluate[bool](b, `getSelection().empty(), true`)
		b.Until(`document.body.innerText.includes("Third.") && document.querySelector("#paused").hidden`)
	})
}

func TestAnAlertFollowsTheRequestThatCausedIt(t *testing.T) {
	s := newShop(t)
	lease, _, err := s.db.Journal().Acquire(t.Context(), "r", "", journal.Create)
	must(0, err)(t)
	defer lease.Release(t.Context())
	now := time.Now()
	must(0, lease.Append(t.Context(), []journal.Record{
		{Seq: 1, Time: now.Add(-time.Minute), Kind: journal.KindStart, Start: &journal.Start{Run: "r"}},
		{Seq: 2, Time: now, Kind: journal.KindNote, Note: &journal.Note{Topic: "budget", Text: "80% is spent"}},
		{Seq: 3, Time: now, Kind: journal.KindAttempt, Attempt: &journal.Attempt{Elapsed: journal.Duration(time.Second)}},
	}))(t)
	if page := get(t, s.url+"run?id=r"); strings.Index(page, "step-2") < strings.Index(page, "step-3") {
		t.Error(page)
	}
}

func TestTheBudgetsOfConversationsStayOffTheOverview(t *testing.T) {
	s := newShop(t)
	s.settings.Store(&dashboard.Settings{NoConfig: true})
	for i := range 8 {
		budgets := []spend.Budget{{Name: "shop", Day: 100 * spend.Dollar}, {Name: fmt.Sprint("run:", i), Total: spend.Dollar}}
		s.runWith(fmt.Sprint(i), []toolgatetest.Reply{toolgatetest.Text("Hi.")}, toolgate.WithBudgets(budgets...))
	}
	page := get(t, s.url)
	wantAll(t, page, "<code>shop</code>")
	wantNone(t, page, "run:")
}
