package toolgatetest_test

import (
	"testing"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/toolgatetest"
)

type failureCount struct {
	*testing.T
	n int
}

func (f *failureCount) Errorf(string, ...any) { f.n++ }

func TestAssertions(t *testing.T) {
	srv := toolgatetest.New(t, toolgatetest.Call("get_weather", `{"city":7}`), toolgatetest.Call("get_weather", `{"city":"Oslo"}`), toolgatetest.Text("Rain."))
	agent, err := toolgate.NewAgent(toolgate.Config{Model: srv.Model(), Tools: []toolgate.Tool{weather}})
	if err != nil {
		t.Fatal(err)
	}
	result, err := agent.Run(t.Context(), "Rain?", toolgate.Owner("c-17"))
	if err != nil {
		t.Fatal(err)
	}
	run := toolgatetest.Inspect(t, agent.Store().Journal(), result.Run)
	run.CalledOnce("get_weather", `{ "city": "Oslo" }`)
	run.CalledOnce("get_weather", "")
	run.NotCalled("refund")
	run.Refused("get_weather", `{"city":7}`, "schema")
	run.Returned("get_weather", "", "rain in [redacted]")
	run.Ended("get_weather", `{"city":"Oslo"}`, journal.StatusOK)

	failures := &failureCount{T: t}
	run = toolgatetest.Inspect(failures, agent.Store().Journal(), result.Run)
	run.CalledOnce("get_weather", `{"city":7}`)
	run.NotCalled("get_weather")
	run.Refused("get_weather", `{"city":7}`, "another")
	run.Returned("get_weather", "", "rain")
	run.Ended("get_weather", "", journal.StatusFailed)
	run.NeededApproval("get_weather", "")
	if failures.n != 6 {
		t.Errorf("%d of 6 false assertions failed", failures.n)
	}
}
