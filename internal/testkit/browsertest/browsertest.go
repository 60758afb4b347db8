// Package browsertest drives Chromium for tests, as a person at the keyboard would.
package browsertest

import (
	"context"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/toolgate/toolgate/internal/testkit/testenv"
)

// A Browser is one tab. Each of its methods fails the test if it cannot do its job.
type Browser struct {
	T *testing.T
	// Context is the tab's, for chromedp's own functions.
	Context context.Context
}

// New starts Chromium until the test ends. It skips the test if there is none.
func New(t *testing.T) Browser {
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
	return Browser{t, ctx}
}

// Do runs the steps in order.
func (b Browser) Do(steps ...chromedp.Action[chromedp.Void]) {
	b.T.Helper()
	if err := chromedp.Do(b.Context, steps...); err != nil {
		b.T.Fatal(err)
	}
}

// Open loads a page.
func (b Browser) Open(url string) {
	b.T.Helper()
	b.Do(chromedp.Navigate(url))
}

// Until waits for a condition in JavaScript to hold, across navigations.
func (b Browser) Until(condition string) {
	b.T.Helper()
	for deadline := time.Now().Add(30 * time.Second); ; time.Sleep(20 * time.Millisecond) {
		if holds, _ := chromedp.Run(b.Context, chromedp.Evaluate[bool](`document.readyState == "complete" && Boolean(`+condition+`)`)); holds {
			return
		}
		if time.Now().After(deadline) {
			text, _ := chromedp.Run(b.Context, chromedp.Evaluate[string]("document.body.innerText"))
			b.T.Fatalf("%s never held of:\n%s", condition, text)
		}
	}
}

// Sees waits for text that is rendered, so not for that of a closed step.
func (b Browser) Sees(text string) {
	b.T.Helper()
	b.Until(fmt.Sprintf("document.body.innerText.includes(%q)", text))
}

// Press tabs to an element and presses Enter.
func (b Browser) Press(selector string) {
	b.T.Helper()
	for range 60 {
		b.Do(chromedp.KeyEvent(kb.Tab))
		if there, _ := chromedp.Run(b.Context, chromedp.Evaluate[bool](fmt.Sprintf("document.activeElement.matches(%q)", selector))); there {
			b.Do(chromedp.KeyEvent(kb.Enter))
			return
		}
	}
	b.T.Fatalf("the keyboard cannot reach %s", selector)
}
