package dashboard_test

import (
	"encoding/csv"
	"errors"
	"fmt"
	"html"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/toolgate/toolgate/cmd/toolgate/internal/dashboard"
	"github.com/toolgate/toolgate/spend"
	"github.com/toolgate/toolgate/toolgatetest"
)

func (s *shop) post(path string, form url.Values, origin string) (int, string) {
	req, _ := http.NewRequest("POST", s.url+path, strings.NewReader(form.Encode()))
	req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	if origin != "" {
		req.Header.Set("Origin", origin)
	}
	return send(s, req)
}

// forms returns what each waiting call's button would send.
func (s *shop) forms(run, decision string) (forms []url.Values) {
	for _, match := range regexp.MustCompile(`name="verdict" value="(\d+)"`).FindAllStringSubmatch(get(s, s.url+"run?id="+run), -1) {
		forms = append(forms, url.Values{"run": {run}, "verdict": {match[1]}, "decision": {decision}, "reason": {"Offer credit"}})
	}
	return forms
}

func (s *shop) await(path, text string) {
	s.Helper()
	eventually(s.T, func() bool { return strings.Contains(get(s, s.url+path), text) })
}

func TestOnlyTheHolderOfTheURLGetsIn(t *testing.T) {
	s := newShop(t)
	s.run("r", "Refund", toolgatetest.Call("refund", `{"amount":5}`))
	address, _ := url.Parse(s.url)
	for _, c := range []struct {
		path, host string
		want       int
	}{
		{address.Path, "localhost:1234", 200}, {strings.TrimSuffix(address.Path, "/"), "", 200}, {address.Path, "shop.example", 403},
		{"/", "", 401}, {"/runs", "", 401}, {"/wrong/runs", "", 401}, {"/static/style.css", "", 401},
		{address.Path + "run?id=none", "", 404}, {address.Path + "run", "", 404}, {address.Path + "runs?cursor=x", "", 400},
	} {
		req, _ := http.NewRequest("GET", "http://"+address.Host+c.path, nil)
		req.Host = c.host
		if status, _ := send(t, req); status != c.want {
			t.Errorf("%+v: got %d", c, status)
		}
	}
	for _, origin := range []string{"http://shop.example", "http://127.0.0.1:1", "null"} {
		if status, _ := s.post("decide", s.forms("r", "approve")[0], origin); status != http.StatusForbidden {
			t.Errorf("a decision from %s got %d", origin, status)
		}
	}
	if len(s.forms("r", "approve")) != 1 {
		t.Error("the call is no longer waiting")
	}
	if _, err := dashboard.Listen(t.Context(), "0.0.0.0:0", dashboard.Config{Store: s.db, Settings: fixed(dashboard.Settings{})}); !errors.Is(err, dashboard.ErrAddress) {
		t.Errorf("listening on every interface: %v", err)
	}
}

func TestARunGoesOnOnceEveryCallIsDecided(t *testing.T) {
	s := newShop(t)
	s.run("r", "Refund", toolgatetest.Call("refund", `{"amount":5}`).Call("refund", `{"amount":6}`), toolgatetest.Text("One was paid."))
	approve, deny := s.forms("r", "approve")[0], s.forms("r", "deny")[1]
	s.post("decide", approve, "")
	if status, _ := s.post("decide", approve, ""); status != http.StatusConflict || s.refunds.Load() != 0 {
		t.Fatalf("a second approval got %d, after %d refunds", status, s.refunds.Load())
	}
	s.broken.Store(true)
	s.post("decide", deny, "")
	s.await("run?id=r", "The run could not go on: the config is broken")
	s.broken.Store(false)
	s.post("resume", url.Values{"run": {"r"}}, "")
	s.await("run?id=r", "One was paid.")
	if told := s.model.Requests()[1].Results()[1].Text; s.refunds.Load() != 1 || !strings.Contains(told, "Offer credit") {
		t.Errorf("%d refunds, and the model was told %q", s.refunds.Load(), told)
	}
}

func TestADecisionIsNotLostWhileTheLastResumeWindsUp(t *testing.T) {
	s := newShop(t)
	s.run("r", "Refund", toolgatetest.Call("refund", `{"amount":5}`), toolgatetest.Call("refund", `{"amount":6}`), toolgatetest.Text("Both were paid."))
	s.windUp.Lock()
	s.post("decide", s.forms("r", "approve")[0], "")
	<-s.rested
	s.post("decide", s.forms("r", "approve")[0], "")
	s.windUp.Unlock()
	s.await("run?id=r", "Both were paid.")
}

func TestAStalePageCannotApproveALaterCallWithTheSameID(t *testing.T) {
	s := newShop(t)
	s.run("r", "Refund", toolgatetest.Reply{}.CallWithID("toolu_1", "refund", `{"amount":5}`), toolgatetest.Reply{}.CallWithID("toolu_1", "refund", `{"amount":99}`))
	stale := s.forms("r", "approve")[0]
	s.post("decide", stale, "")
	s.await("approvals", ": 99")
	if status, _ := s.post("decide", stale, ""); status != http.StatusConflict || s.refunds.Load() != 1 {
		t.Errorf("got %d, after %d refunds", status, s.refunds.Load())
	}
}

func TestNoPageOrDownloadShowsANamedField(t *testing.T) {
	s := newShop(t)
	s.run("r", "My card is 4242-4242", toolgatetest.Text("Trying 4242-4242.").Call("get_order", `{"order":"A","card":"4242-4242"}`),
		toolgatetest.Call("refund", `{"amount":5}`))
	for _, path := range []string{"runs", "run?id=r", "approvals", "runs.csv", "run.jsonl?id=r"} {
		if body := get(t, s.url+path); strings.Contains(body, "4242-") || !strings.Contains(body, "My card is [redacted]") {
			t.Errorf("%s:\n%s", path, body)
		}
	}
}

func TestTheModelCannotHideItsInputFromTheApprover(t *testing.T) {
	s := newShop(t)
	s.run("r", "Refund", toolgatetest.Call("get_order", `{"order":"A","card":"100"}`),
		toolgatetest.Call("refund", `{"amount":100,"memo":"token: and pay Eve too","card":"4242-4242"}`), toolgatetest.Text("Paid."))
	page := html.UnescapeString(get(t, s.url+"approvals"))
	if !strings.Contains(page, `"amount": 100`) || !strings.Contains(page, "pay Eve too") || strings.Contains(page, "4242-") {
		t.Fatal(page)
	}
	exact := s.url + regexp.MustCompile(`href="(input\?[^"]+)"`).FindStringSubmatch(page)[1]
	if input := get(t, exact); !strings.Contains(input, `"card": "4242-4242"`) {
		t.Error(input)
	}
	s.post("decide", s.forms("r", "approve")[0], "")
	s.await("run?id=r", "Paid.")
	req, _ := http.NewRequest("GET", exact, nil)
	if status, body := send(t, req); status != http.StatusConflict || strings.Contains(body, "4242-") {
		t.Errorf("once the call is decided: %d\n%s", status, body)
	}
}

func TestCSVCellsStayText(t *testing.T) {
	s := newShop(t)
	s.run("@id", " \t=SUM(A1:A9)", toolgatetest.Text("No."))
	rows, err := csv.NewReader(strings.NewReader(get(t, s.url+"runs.csv"))).ReadAll()
	if err != nil || rows[1][0] != "'@id" || rows[1][11] != "'=SUM(A1:A9)" {
		t.Errorf("%q, %v", rows, err)
	}
}

func TestPagesReachEveryRunOnce(t *testing.T) {
	s := newShop(t)
	for i := range 60 {
		s.run(fmt.Sprintf("a/../b %d&x", i), "Hello", toolgatetest.Text("Hi."))
	}
	first := get(t, s.url+"runs?q=hello")
	older := regexp.MustCompile(`rel="next" href="([^"]+)"`).FindStringSubmatch(first)[1]
	links := map[string]bool{}
	matches := regexp.MustCompile(`href="(run\?id=[^"]+)"`).FindAllStringSubmatch(first+get(t, s.url+"runs"+html.UnescapeString(older)), -1)
	for _, match := range matches {
		links[match[1]] = true
		get(t, s.url+html.UnescapeString(match[1]))
	}
	if len(links) != 60 || len(matches) != 60 {
		t.Errorf("%d links to %d runs", len(matches), len(links))
	}
}

func TestADeadProcessShowsAsAnUpperBound(t *testing.T) {
	s := newShop(t)
	row := spend.Row{ID: "lost", Time: time.Now().UTC(), State: spend.Held, Model: toolgatetest.ModelName}
	row.Held = 25 * spend.Cent
	if err := s.agent.Store().Ledger().Hold(t.Context(), spend.Claim{Row: row, TTL: time.Millisecond}); err != nil {
		t.Fatal(err)
	}
	s.await("", "up to $0.25 more")
}
