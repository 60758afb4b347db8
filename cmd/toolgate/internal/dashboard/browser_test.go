package dashboard_test

import (
	"context"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/toolgate/toolgate/internal/testkit/testenv"
	"github.com/toolgate/toolgate/toolgatetest"
)

type browser struct {
	t   *testing.T
	ctx context.Context
}

func newBrowser(t *testing.T) browser {
	options := []chromedp.ExecAllocatorOption{chromedp.ExecPath(testenv.Program(t, "chromium")), chromedp.Headless, chromedp.DisableGPU, chromedp.NoFirstRun}
	for _, flag := range []string{"disable-quic", "disable-background-networking", "disable-component-update", "disable-sync", "disable-dev-shm-usage"} {
		options = append(options, chromedp.Flag(flag, true))
	}
	options = append(options, chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost"))
	if os.Geteuid() == 0 { // Chromium will not start as root otherwise
		options = append(options, chromedp.NoSandbox)
	}
	ctx, stop := context.WithTimeout(context.Background(), 3*time.Minute)
	t.Cleanup(stop)
	ctx, stop = chromedp.NewExecAllocator(ctx, options...)
	t.Cleanup(stop)
	ctx, stop = chromedp.NewContext(ctx)
	t.Cleanup(stop)
	return browser{t, ctx}
}

// inBrowser runs a test with one browser on each kind of store.
func inBrowser(t *testing.T, test func(*shop, browser)) {
	b := newBrowser(t)
	eachShop(t, func(s *shop) { test(s, browser{s.T, b.ctx}) })
}

func (b browser) clearCookies() {
	b.t.Helper()
	b.do(chromedp.Func(func(ctx context.Context, page *chromedp.Target) error {
		_, err := cdp.Call(ctx, page, network.ClearBrowserCookies, cdp.Empty{})
		return err
	}))
}

// status returns what a request from the page is answered with.
func (b browser) status(method, path string) int {
	b.t.Helper()
	return evaluate[int](b, fmt.Sprintf(`{ const r = new XMLHttpRequest(); r.open(%q, %q, false); r.send(); r.status }`, method, path))
}

func (b browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	if err := chromedp.Do(b.ctx, steps...); err != nil {
		b.t.Fatal(err)
	}
}

// until waits for a condition to hold, across navigations.
func (b browser) until(condition string) {
	b.t.Helper()
	for deadline := time.Now().Add(30 * time.Second); ; time.Sleep(20 * time.Millisecond) {
		if holds, _ := chromedp.Run(b.ctx, chromedp.Evaluate[bool](`document.readyState == "complete" && Boolean(`+condition+`)`)); holds {
			return
		}
		if time.Now().After(deadline) {
			text, _ := chromedp.Run(b.ctx, chromedp.Evaluate[string]("document.body.innerText"))
			b.t.Fatalf("%s never held of:\n%s", condition, text)
		}
	}
}

// sees waits for text that is rendered, so not for that of a closed step.
func (b browser) sees(text string) {
	b.t.Helper()
	b.until(fmt.Sprintf("document.body.innerText.includes(%q)", text))
}

// press tabs to an element and presses Enter.
func (b browser) press(selector string) {
	b.t.Helper()
	for range 60 {
		b.do(chromedp.KeyEvent(kb.Tab))
		if there, _ := chromedp.Run(b.ctx, chromedp.Evaluate[bool](fmt.Sprintf("document.activeElement.matches(%q)", selector))); there {
			b.do(chromedp.KeyEvent(kb.Enter))
			return
		}
	}
	b.t.Fatalf("the keyboard cannot reach %s", selector)
}

func TestFindReadAndApproveByKeyboard(t *testing.T) {
	inBrowser(t, func(s *shop, b browser) {
		b.do(chromedp.Navigate(s.url))
		b.sees("No runs yet")

		var answer toolgatetest.Hold
		s.run("other", "Where is my parcel? "+markup, toolgatetest.Text(markup))
		s.run("kettle", "Refund my kettle", toolgatetest.Call("get_order", `{"order":"A-1"}`), toolgatetest.Call("refund", `{"amount":500}`),
			toolgatetest.Call("refund", `{"amount":100}`), toolgatetest.Text("Your money is on its way.").Hold(toolgatetest.Before(), &answer))

		b.press(`nav a[href=runs]`)
		b.sees("Where is my parcel? <script>")
		b.do(chromedp.KeyEvent("/" + kb.Backspace + "KETTLE" + kb.Enter)) // the driver types the slash even though the page takes the key
		b.until(`location.search.includes("q=KETTLE") && document.querySelectorAll("tbody tr").length == 1`)
		b.press(`tbody a`)
		b.sees("Rule within-total: the order cost only 100")

		b.press(`.call summary`)
		b.sees(markup)
		b.until(`document.title != "ran" && !document.querySelector("main script, main img")`)

		b.do(chromedp.Navigate(s.url+"approvals"), chromedp.SendKeys(chromedp.CSS(`[name=reason]`), "Checked"+kb.Enter))
		if len(s.forms("kettle", "approve")) != 1 {
			s.Fatal("Enter in the reason decided the call")
		}
		b.press(`[value=approve]`)
		b.sees("Approved by operator")
		b.do(chromedp.Navigate(s.url + "run?id=kettle"))
		b.sees("Following this run")
		b.press(`.call summary`)
		answer.Release()
		b.sees("Your money is on its way.")
		b.until(`document.querySelector("#status").innerText == "done"`)
		b.until(`document.activeElement.matches(".call[open] summary")`) // the update kept the reader's place
		if page := get(s, s.url+"run?id=kettle"); s.refunds.Load() != 1 || !strings.Contains(page, "approved by operator: Checked") {
			s.Errorf("%d refunds:\n%s", s.refunds.Load(), page)
		}

		s.run("long", strings.Repeat("long", 99), toolgatetest.Call("refund", `{"amount":1}`))
		b.do(chromedp.EmulateViewport(360, 700))
		for _, path := range []string{"", "runs", "run?id=kettle", "run?id=other", "run?id=long", "approvals"} {
			b.do(chromedp.Navigate(s.url + path))
			b.until(`document.documentElement.scrollWidth <= 360 && document.title != "ran"`)
		}
	})
}
