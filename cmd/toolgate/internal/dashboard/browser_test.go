package dashboard_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/toolgate/toolgate/internal/testkit/browsertest"
	"github.com/toolgate/toolgate/toolgatetest"
)

type browser struct{ browsertest.Browser }

func newBrowser(t *testing.T) browser { return browser{browsertest.New(t)} }

// in returns the same tab for a subtest.
func (b browser) in(t *testing.T) browser {
	b.T = t
	return b
}

// inBrowser runs a test with one browser on each kind of store.
func inBrowser(t *testing.T, test func(*shop, browser)) {
	b := newBrowser(t)
	eachShop(t, func(s *shop) { test(s, b.in(s.T)) })
}

func (b browser) clearCookies() {
	b.T.Helper()
	b.Do(chromedp.Func(func(ctx context.Context, page *chromedp.Target) error {
		_, err := cdp.Call(ctx, page, network.ClearBrowserCookies, cdp.Empty{})
		return err
	}))
}

// status returns what a request from the page is answered with.
func (b browser) status(method, path string) int {
	b.T.Helper()
	return evaluate[int](b, fmt.Sprintf(`{ const r = new XMLHttpRequest(); r.open(%q, %q, false); r.send(); r.status }`, method, path))
}

func TestFindReadAndApproveByKeyboard(t *testing.T) {
	inBrowser(t, func(s *shop, b browser) {
		b.Do(chromedp.Navigate(s.url))
		b.Sees("No runs yet")

		var answer toolgatetest.Hold
		s.run("other", "Where is my parcel? "+markup, toolgatetest.Text(markup))
		s.run("kettle", "Refund my kettle", toolgatetest.Call("get_order", `{"order":"A-1"}`), toolgatetest.Call("refund", `{"amount":500}`),
			toolgatetest.Call("refund", `{"amount":100}`), toolgatetest.Text("Your money is on its way.").Hold(toolgatetest.Before(), &answer))

		b.Press(`nav a[href=runs]`)
		b.Sees("Where is my parcel? <script>")
		b.Do(chromedp.KeyEvent("/" + kb.Backspace + "KETTLE" + kb.Enter)) // the driver types the slash even though the page takes the key
		b.Until(`location.search.includes("q=KETTLE") && document.querySelectorAll("tbody tr").length == 1`)
		b.Press(`tbody a`)
		b.Sees("Rule within-total: the order cost only 100")

		b.Press(`.call summary`)
		b.Sees(markup)
		b.Until(`document.title != "ran" && !document.querySelector("main script, main img")`)

		b.Do(chromedp.Navigate(s.url+"approvals"), chromedp.SendKeys(chromedp.CSS(`[name=reason]`), "Checked"+kb.Enter))
		if len(s.forms("kettle", "approve")) != 1 {
			s.Fatal("Enter in the reason decided the call")
		}
		b.Press(`[value=approve]`)
		b.Sees("Approved by operator")
		b.Do(chromedp.Navigate(s.url + "run?id=kettle"))
		b.Sees("Following this run")
		b.Press(`.call summary`)
		answer.Release()
		b.Sees("Your money is on its way.")
		b.Until(`document.querySelector("#status").innerText == "done"`)
		b.Until(`document.activeElement.matches(".call[open] summary")`) // the update kept the reader's place
		if page := get(s, s.url+"run?id=kettle"); s.refunds.Load() != 1 || !strings.Contains(page, "approved by operator: Checked") {
			s.Errorf("%d refunds:\n%s", s.refunds.Load(), page)
		}

		s.run("long", strings.Repeat("long", 99), toolgatetest.Call("refund", `{"amount":1}`))
		b.Do(chromedp.EmulateViewport(360, 700))
		for _, path := range []string{"", "runs", "run?id=kettle", "run?id=other", "run?id=long", "approvals"} {
			b.Do(chromedp.Navigate(s.url + path))
			b.Until(`document.documentElement.scrollWidth <= 360 && document.title != "ran"`)
		}
	})
}
