package toolgatetest_test

import (
	"context"
	"testing"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/toolgatetest"
)

type place struct {
	City string `json:"city"`
}

var weather = toolgate.Func("get_weather", "The forecast for a city.",
	func(_ context.Context, in place) (string, error) { return "rain in " + in.City, nil })

// This is the first example of docs/testing.md.
func TestForecast(t *testing.T) {
	srv := toolgatetest.New(t,
		toolgatetest.Call("get_weather", `{"city":"Toronto"}`),
		toolgatetest.Text("It will rain."))

	agent, err := toolgate.NewAgent(toolgate.Config{Model: srv.Model(), Tools: []toolgate.Tool{weather}})
	if err != nil {
		t.Fatal(err)
	}
	if _, err := agent.Run(t.Context(), "Will it rain in Toronto?"); err != nil {
		t.Fatal(err)
	}
	if got := srv.Requests()[1].Results()[0].Text; got != "rain in Toronto" {
		t.Errorf("the model was told %q", got)
	}
}
