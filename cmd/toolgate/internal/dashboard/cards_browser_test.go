package dashboard_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/toolgatetest"
)

func refund(amount int) toolgatetest.Reply {
	return toolgatetest.Call("refund", fmt.Sprintf(`{"amount":%d}`, amount))
}

// cardOf is JavaScript for the card of a refund.
func cardOf(amount int) string {
	return fmt.Sprintf(`[...document.querySelectorAll(".request")].find((c) => c.querySelector("pre").innerText.includes(": %d\n"))`, amount)
}

func evaluate[T any](b browser, expression string) T {
	b.T.Helper()
	value, err := chromedp.Run(b.Context, chromedp.Evaluate[T](expression))
	if err != nil {
		b.T.Fatalf("%s: %v", expression, err)
	}
	return value
}

type point struct{ X, Y float64 }

// place returns where on the screen a part of a refund's card is.
func (b browser) place(amount int, selector string) point {
	b.T.Helper()
	return evaluate[point](b, fmt.Sprintf(`(({x, y, width, height}) => ({X: x + width/2, Y: y + height/2}))(%s.querySelector(%q).getBoundingClientRect())`, cardOf(amount), selector))
}

func (b browser) click(at point) {
	b.T.Helper()
	b.Do(chromedp.MouseClickXY(at.X, at.Y))
}

func (b browser) allowScripts(allowed bool) {
	b.T.Helper()
	b.Do(chromedp.Func(func(ctx context.Context, page *chromedp.Target) error {
		_, err := cdp.Call(ctx, page, emulation.SetScriptExecutionDisabled, emulation.SetScriptExecutionDisabledParams{Value: !allowed})
		return err
	}))
}

func (b browser) open(address string) {
	b.T.Helper()
	b.Do(chromedp.EmulateViewport(1000, 1200), chromedp.Navigate(address))
}

func (b browser) cardSays(amount int, text string) {
	b.T.Helper()
	b.Until(fmt.Sprintf("%s.innerText.includes(%q)", cardOf(amount), text))
}

// waiting returns the calls of a run that wait for a decision.
func (s *shop) waiting(run string) []journal.Call {
	s.Helper()
	state, err := journal.Load(s.Context(), s.agent.Store().Journal(), run, "c-17")
	if err != nil {
		s.Fatal(err)
	}
	return state.Pending()
}

func TestADoubleClickDecidesOneCall(t *testing.T) {
	b := newBrowser(t)
	for _, path := range []string{"run?id=r", "approvals"} {
		for _, script := range []bool{true, false} {
			t.Run(fmt.Sprintf("%s with JavaScript %v", path, script), func(t *testing.T) {
				s, b := newShop(t), b.in(t)
				s.run("r", "Refund", refund(15).Call("refund", `{"amount":90}`))
				b.allowScripts(script)
				b.open(s.url + path)
				first, second := b.place(15, "[value=approve]"), b.place(90, "[value=approve]")
				b.click(first)
				// The worst time for the second click is once the page has answered the first.
				b.Until(`document.querySelectorAll("[value=approve]:enabled").length < 2`)
				b.click(first)
				time.Sleep(300 * time.Millisecond)
				if waiting := s.waiting("r"); len(waiting) != 1 || string(waiting[0].Input) != `{"amount":90}` {
					t.Fatalf("%d calls wait, and %d was paid", len(waiting), s.paid.Load())
				}
				b.cardSays(15, "Approved by operator")
				if script && (b.place(15, "[value=approve]") != first || b.place(90, "[value=approve]") != second) {
					t.Error("a card moved")
				}
			})
		}
	}
}

func TestANewCallMovesNothing(t *testing.T) {
	inBrowser(t, func(s *shop, b browser) {
		s.run("first", "Refund", refund(7))
		b.open(s.url + "approvals")
		approve := b.place(7, "[value=approve]")
		s.run("second", "Refund", refund(77))
		b.Until(cardOf(77))
		if b.place(7, "[value=approve]") != approve {
			s.Fatal("the card that was being read moved")
		}

		b.click(b.place(77, "[name=reason]"))
		b.Do(chromedp.KeyEvent("Too "))
		s.run("third", "Refund", refund(78))
		b.Until(cardOf(78))
		b.Do(chromedp.KeyEvent("much"))

		s.model.Add(toolgatetest.Text("Paid."))
		b.click(approve)
		b.Until(cardOf(7) + `.querySelector(".badge").innerText == "ok"`)
		if s.paid.Load() != 7 || b.place(7, "[value=approve]") != approve {
			s.Errorf("%d was paid, and the button is at %v, not %v", s.paid.Load(), b.place(7, "[value=approve]"), approve)
		}

		// The reason has outlasted another call's decision, and three keys deny its call.
		s.model.Add(toolgatetest.Text("Not paid."))
		b.Do(chromedp.KeyEvent("j"), chromedp.KeyEvent(kb.Tab, chromedp.KeyModifiers(kb.ModifierShift)), chromedp.KeyEvent(kb.Enter+kb.Enter))
		b.cardSays(77, "Denied by operator")
		b.cardSays(77, ": Too much")
		s.await("run?id=second", "Not paid.")
		if len(s.waiting("third")) != 1 {
			s.Error("a repeated key decided the next call")
		}
	})
}

func TestACallDecidedElsewhereKeepsItsPlaceAndTheFocus(t *testing.T) {
	b := newBrowser(t)
	for _, path := range []string{"run?id=r", "approvals"} {
		t.Run(path, func(t *testing.T) {
			s, b := newShop(t), b.in(t)
			s.run("r", "Refund", refund(7), refund(77))
			b.open(s.url + path)
			approve := b.place(7, "[value=approve]")
			b.Press("[name=reason]")
			b.Do(chromedp.KeyEvent(kb.Tab + kb.Tab))

			s.post("decide", s.forms("r", "deny")[0], "")
			b.cardSays(7, "Denied by operator")
			b.Until(cardOf(77) + `.querySelector("[value=approve]:enabled")`)
			if b.place(7, "[value=approve]") != approve || !evaluate[bool](b, `document.activeElement == `+cardOf(7)+`.querySelector("[value=approve]")`) {
				t.Error("the card or the focus moved")
			}
			b.Do(chromedp.KeyEvent(kb.Enter))
			b.click(approve)
			time.Sleep(300 * time.Millisecond)
			if len(s.waiting("r")) != 1 || s.paid.Load() != 0 {
				t.Errorf("the next call was decided, and %d was paid", s.paid.Load())
			}
		})
	}
}

func TestTheLoserOfARaceIsToldTheDecision(t *testing.T) {
	inBrowser(t, func(s *shop, b browser) {
		s.run("r", "Refund", refund(7).Call("refund", `{"amount":8}`))
		b.open(s.url + "approvals")
		evaluate[bool](b, `Boolean(Object.defineProperty(document, "hidden", {value: true}))`) // so that the page is not updated first
		denial := journal.Decision{ID: s.waiting("r")[0].ID, By: "ann", Reason: "Not this one"}
		if err := journal.Decide(s.Context(), s.agent.Store().Journal(), "r", "c-17", denial); err != nil {
			s.Fatal(err)
		}
		b.click(b.place(7, "[value=approve]"))
		b.cardSays(7, "This click changed nothing")
		if text := evaluate[string](b, cardOf(7)+".innerText"); !strings.Contains(text, "Denied by ann") || !strings.Contains(text, "Not this one") {
			s.Error(text)
		}
	})
}
