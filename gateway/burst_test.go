package gateway_test

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/gateway"
	"github.com/toolgate/toolgate/guard"
	"github.com/toolgate/toolgate/internal/testkit/storetest"
	"github.com/toolgate/toolgate/spend"
	"github.com/toolgate/toolgate/store"
	tt "github.com/toolgate/toolgate/toolgatetest"
)

const roomInBurst = 7

// burstLimits have room for that many refunds.
var burstLimits = map[string]func(*gateway.Config){
	"a rate": limitRefunds(roomInBurst, 1000),
	"a cap":  limitRefunds(1000, roomInBurst),
}

func limitRefunds(perHour int, affordable spend.USD) func(*gateway.Config) {
	return func(c *gateway.Config) {
		rate := &guard.RateLimit{Windows: []guard.Window{{Calls: perHour, Per: time.Hour}}}
		c.Budgets = []spend.Budget{{Total: affordable * toolPrice}}
		c.Policy = gateway.Policy{Tools: []gateway.Tool{{Name: "refund", Rate: rate, Options: []toolgate.Option{toolgate.Price(toolPrice)}}}}
	}
}

// askAtOnce asks about refunds, each in a run of its own, and returns how many were admitted.
func askAtOnce(t *testing.T, fleet []*rig, refunds int) int {
	var admitted atomic.Int64
	var requests sync.WaitGroup
	for i := range refunds {
		requests.Go(func() {
			res := program{fleet[i%len(fleet)], rand.Text()}.ask("1", "refund", refund30)
			if strings.Contains(res.text, isAdmitted) {
				admitted.Add(1)
			} else if !strings.Contains(res.text, isRefused) {
				t.Errorf("the answer is %d %s", res.StatusCode, res.text)
			}
		})
	}
	requests.Wait()
	return int(admitted.Load())
}

// Each instance first assumes that there is room.
func TestABurstGetsJustTheRoomThatIsLeft(t *testing.T) {
	for name, limit := range burstLimits {
		t.Run(name, func(t *testing.T) {
			storetest.Each(t, func(t *testing.T, location string) {
				r := newRig(t, limit, func(c *gateway.Config) { c.Store = storetest.Open(t, location) })
				next := *r
				next.config.Store = storetest.Open(t, location)
				if admitted := askAtOnce(t, []*rig{r, next.another()}, 60); admitted != roomInBurst {
					t.Errorf("%d calls were admitted", admitted)
				}
				r.wantCharged(roomInBurst * toolPrice)
			})
		})
	}
}

// A request that found no room by itself would take more than four round trips, and keep its group waiting.
func TestABurstOverALimitStillSharesRoundTrips(t *testing.T) {
	const refunds = 200
	for name, limit := range burstLimits {
		t.Run(name, func(t *testing.T) {
			link, err := storetest.NewLink(storetest.Postgres(t), 20*time.Millisecond)
			ok(t, err)
			defer link.Close()
			r := newRig(t, limit, func(c *gateway.Config) { c.Store = storetest.Open(t, link.Location) })
			before := link.RoundTrips()
			askAtOnce(t, []*rig{r}, refunds)
			if trips := link.RoundTrips() - before; trips > 3*refunds {
				t.Errorf("%d requests made %d round trips", refunds, trips)
			}
		})
	}
}

// The replies all come at once, to an instance that assumes that no order has been refunded.
func TestABurstOfOvertakenVerdictsStillSharesRoundTrips(t *testing.T) {
	const orders = 200
	location := storetest.Postgres(t)
	first := newRig(t, underRules(t, onceRule), func(c *gateway.Config) { c.Store = storetest.Open(t, location) })
	refundOf := func(order int64) string { return fmt.Sprintf(`{"id":"A%d","amount":1}`, order) }
	for order := range int64(orders) {
		program{first, rand.Text()}.ask("1", "refund", refundOf(order+1)).want(t, http.StatusOK, isAdmitted)
	}
	link, err := storetest.NewLink(location, 20*time.Millisecond)
	ok(t, err)
	defer link.Close()
	first.config.Store = storetest.Open(t, link.Location)
	ok(t, first.config.Store.Indexes().AddIndexes(t.Context(), first.config.Policy.Contracts.Indexes()))
	r := first.another()
	var asked atomic.Int64
	allHaveAsked := make(chan struct{})
	r.api.Respond(func(*tt.Request) tt.Reply {
		n := asked.Add(1)
		if n > orders {
			return done
		}
		if n == orders {
			close(allHaveAsked)
		}
		<-allHaveAsked
		return tt.Call("refund", refundOf(n))
	})
	before := link.RoundTrips()
	var requests sync.WaitGroup
	for range orders {
		requests.Go(func() {
			if res := r.chat(style{}).say(rand.Text()).try(); res.StatusCode != http.StatusOK || strings.Contains(res.text, "tool_use") {
				t.Errorf("the answer is %d %s", res.StatusCode, res.text)
			}
		})
	}
	requests.Wait()
	if trips := link.RoundTrips() - before; trips > 3*orders {
		t.Errorf("%d requests made %d round trips", orders, trips)
	}
}

// Left to itself, the planner reads the whole of a table of this size.
func TestACustomersBalanceIsFoundByItsIndex(t *testing.T) {
	const customers, requests = 2000, 20
	location := storetest.Postgres(t)
	r := newRig(t, func(c *gateway.Config) {
		c.Store, c.Policy, c.Budgets = storetest.Open(t, location), gateway.Policy{}, []spend.Budget{{Per: "customer", Day: spend.Dollar}}
	})
	r.key = r.newKey(store.Key{Name: "desk", HeaderContext: []string{"customer"}})
	server, err := pgx.Connect(t.Context(), location)
	ok(t, err)
	defer server.Close(t.Context())
	_, err = server.Exec(t.Context(), fmt.Sprintf(`INSERT INTO toolgate_balances (name) SELECT 'other' || i FROM generate_series(1, %d) i; ANALYZE toolgate_balances`, customers))
	ok(t, err)
	for i := range requests {
		program{r, rand.Text()}.ask("1", "refund", refund30, fmt.Sprintf(`"context":{"customer":"c%d"}`, i)).want(t, http.StatusOK, isAdmitted)
	}
	ok(t, r.config.Store.Close()) // the server's processes report their counts as they end
	var scans, rowsScanned int
	for giveUp := time.Now().Add(time.Minute); scans < requests && time.Now().Before(giveUp); time.Sleep(50 * time.Millisecond) {
		ok(t, server.QueryRow(t.Context(), `SELECT seq_scan + idx_scan, seq_tup_read FROM pg_stat_user_tables WHERE relid = 'toolgate_balances'::regclass`).Scan(&scans, &rowsScanned))
	}
	if scans < requests || rowsScanned >= customers {
		t.Errorf("%d requests made %d scans, which went through %d rows in turn", requests, scans, rowsScanned)
	}
}
