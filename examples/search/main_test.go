package main

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/toolgate/toolgate/toolgatetest"
)

func TestWeatherInNewYork(t *testing.T) {
	serpAPI := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		io.WriteString(w, `{"answer_box":{"type":"weather_result","temperature":"64","unit":"Fahrenheit","weather":"Sunny"}}`)
	}))
	defer serpAPI.Close()
	t.Setenv("SERPAPI_BASE_URL", serpAPI.URL)
	t.Setenv("SERPAPI_API_KEY", "dummy-key")
	api := toolgatetest.New(t, toolgatetest.Call("web_search", `{"query":"weather in New York"}`), toolgatetest.Text("Sunny, and 64°F."))

	answer, err := ask(t.Context(), api.Model(), "What's the weather in New York today?")
	if err != nil || answer != "Sunny, and 64°F." {
		t.Fatal(answer, err)
	}
	if shown := api.Requests()[1].Results()[0].Text; !strings.Contains(shown, "temperature: 64") {
		t.Errorf("the model was shown %q", shown)
	}
}
