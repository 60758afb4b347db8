// Command weather streams an answer from Claude, which looks the weather up on wttr.in under a
// budget. It needs ANTHROPIC_API_KEY.
//
//	go run ./examples/weather "What's the weather in Tokyo?"
package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/claude"
	"github.com/toolgate/toolgate/llm"
	"github.com/toolgate/toolgate/spend"
)

// Place is the tool's input.
type Place struct {
	City string `json:"city" jsonschema:"minLength=1,maxLength=80,description=The city's name"`
}

// Weather is the part of the service's answer that the model is shown.
type Weather struct {
	Now []struct {
		Celsius  string `json:"temp_C"`
		Humidity string `json:"humidity"`
		Sky      []struct {
			Value string `json:"value"`
		} `json:"weatherDesc"`
	} `json:"current_condition"`
}

func weatherTool(service string) toolgate.Tool {
	return toolgate.Func("get_weather", "The weather in a city now.", func(ctx context.Context, in Place) (weather Weather, err error) {
		req, err := http.NewRequestWithContext(ctx, http.MethodGet, service+"/"+url.PathEscape(in.City)+"?format=j1", nil)
		if err != nil {
			return weather, err
		}
		res, err := http.DefaultClient.Do(req)
		if err != nil {
			return weather, err
		}
		defer res.Body.Close()
		if res.StatusCode != http.StatusOK {
			return weather, fmt.Errorf("the weather service answered %s", res.Status)
		}
		err = json.NewDecoder(io.LimitReader(res.Body, 1<<20)).Decode(&weather)
		return weather, err
	}, toolgate.ReadOnly(), toolgate.Timeout(10*time.Second))
}

func answer(ctx context.Context, out io.Writer, model llm.Model, service, question string) error {
	agent, err := toolgate.NewAgent(toolgate.Config{
		Model:   model,
		Tools:   []toolgate.Tool{weatherTool(service)},
		Budgets: []spend.Budget{{Run: 50 * spend.Cent}},
	})
	if err != nil {
		return err
	}
	for event, err := range agent.Stream(ctx, question) {
		if err != nil {
			return err
		}
		switch event.Kind {
		case toolgate.EventText:
			fmt.Fprint(out, event.Text)
		case toolgate.EventRetract:
			fmt.Fprintln(out, " [never mind]")
		case toolgate.EventCall:
			fmt.Fprintf(out, "\n[%s %s: %s]\n", event.Call.Tool, event.Call.Input, event.Call.Verdict)
		case toolgate.EventStop:
			fmt.Fprintf(out, "\n(%s, %s)\n", event.Stop.Reason, event.Stop.Cost)
		}
	}
	return nil
}

func main() {
	question := cmp.Or(strings.Join(os.Args[1:], " "), "What's the weather in Tokyo?")
	if err := answer(context.Background(), os.Stdout, claude.New("claude-sonnet-5-6"), "https://wttr.in", question); err != nil {
		log.Fatal(err)
	}
}
