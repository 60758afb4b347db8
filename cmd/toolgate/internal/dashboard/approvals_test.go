package dashboard_test

import (
	"fmt"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/toolgatetest"
)

func TestTheQueueShowsTheOldestCallsFirst(t *testing.T) {
	s := newShop(t)
	s.run("oldest", "Hello", toolgatetest.Text("Hi."))
	for i := 1; i < 54; i += 2 {
		s.run(fmt.Sprint("r", i), "Refund", refund(i).Call("refund", fmt.Sprintf(`{"amount":%d}`, i+1)))
	}
	s.model.Add(refund(55))
	if _, err := s.agent.Run(t.Context(), "Refund", toolgate.Resume("oldest"), toolgate.Owner("c-17")); err != nil {
		t.Fatal(err)
	}
	for path, want := range map[string]int{"approvals": 50, "approvals?limit=100": 55} {
		page := get(t, s.url+path)
		amounts := regexp.MustCompile(`amount&#34;: (\d+)`).FindAllStringSubmatch(page, -1)
		if len(amounts) != want || !strings.Contains(page, `class="count">55<`) || strings.Contains(page, "approvals?limit=100") != (want == 50) {
			t.Fatalf("%s has %d cards:\n%s", path, len(amounts), page)
		}
		for i, amount := range amounts {
			if amount[1] != strconv.Itoa(i+1) {
				t.Fatalf("card %d of %s is for %s", i+1, path, amount[1])
			}
		}
	}
}

func TestDecisionsOnOneRunAtOnceAllHold(t *testing.T) { eachShop(t, decideAtOnce) }

func decideAtOnce(s *shop) {
	calls := refund(1)
	for range 7 {
		calls = calls.Call("refund", `{"amount":2}`)
	}
	s.run("r", "Refund", calls, toolgatetest.Text("All were paid."))
	var deciding sync.WaitGroup
	for _, form := range s.forms("r", "approve") {
		deciding.Go(func() {
			if status, body := s.post("decide", form, ""); status != http.StatusOK {
				s.Errorf("%d: %s", status, body)
			}
		})
	}
	deciding.Wait()
	s.await("run?id=r", "All were paid.")
	if s.paid.Load() != 15 {
		s.Errorf("%d was paid", s.paid.Load())
	}
}

func TestAStalePageCannotApproveACallOfANewRunWithTheSameID(t *testing.T) {
	s := newShop(t)
	s.run("r", "Refund", refund(5))
	stale := s.forms("r", "approve")[0]
	if err := s.agent.Store().Journal().Delete(t.Context(), "r", "c-17"); err != nil {
		t.Fatal(err)
	}
	s.run("r", "Refund", refund(99))
	if status, _ := s.post("decide", stale, ""); status != http.StatusConflict || len(s.waiting("r")) != 1 {
		t.Errorf("got %d, and %d was paid", status, s.paid.Load())
	}
}
