package gateway_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/toolgate/toolgate/gateway"
	"github.com/toolgate/toolgate/guard"
	"github.com/toolgate/toolgate/internal/testkit/storetest"
	tt "github.com/toolgate/toolgate/toolgatetest"
)

func TestInstancesShareTheRateOfEachTool(t *testing.T) {
	storetest.Each(t, func(t *testing.T, location string) {
		instance := func(c *gateway.Config) {
			c.Store = storetest.Open(t, location)
			c.Policy = gateway.Policy{Tools: []gateway.Tool{{Name: "*", Rate: &guard.RateLimit{Windows: []guard.Window{{Calls: 9, Per: time.Minute}, {Calls: 3, Per: time.Hour}}}}}}
		}
		first := newRig(t, instance)
		instance(&first.config)
		rigs := []*rig{first, first.another()}
		first.api.Respond(func(request *tt.Request) tt.Reply {
			if tool, _, _ := strings.Cut(request.Prompt(), " "); request.Turn() == 0 {
				return tt.Call(tool, refund30)
			}
			contains(t, request.Results()[0].Text, "the rate limit of 3 per hour is reached")
			return tt.Text("Later.")
		})
		for _, tool := range []string{"refund", "get_order"} {
			var delivered atomic.Int32
			var requests sync.WaitGroup
			for i := range 12 {
				requests.Go(func() {
					c := (&chat{rig: rigs[i%2]}).say(fmt.Sprint(tool, " ", i))
					if strings.Contains(c.next().text, `"tool_use"`) {
						delivered.Add(1)
					}
				})
			}
			requests.Wait()
			if delivered.Load() != 3 {
				t.Errorf("%d calls to %s were delivered, want 3", delivered.Load(), tool)
			}
		}
	})
}

func TestASharedRateWaitsForRoom(t *testing.T) {
	storetest.Each(t, func(t *testing.T, location string) {
		const per = 150 * time.Millisecond
		limit := &guard.RateLimit{Windows: []guard.Window{{Calls: 2, Per: per}}, MaxWait: time.Minute}
		log, began := storetest.Open(t, location), time.Now()
		for range 5 {
			ok(t, limit.TakeShared(t.Context(), log, "refund"))
		}
		if elapsed := time.Since(began); elapsed < 2*per-5*time.Millisecond {
			t.Errorf("five calls started within %v", elapsed)
		}
		ok(t, log.External().Sweep(context.Background()))
	})
}
