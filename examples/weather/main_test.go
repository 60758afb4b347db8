package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/toolgate/toolgate/toolgatetest"
)

func TestTheModelIsGivenTheCitysWeather(t *testing.T) {
	service := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/São Paulo" {
			http.NotFound(w, r)
			return
		}
		fmt.Fprint(w, `{"current_condition":[{"temp_C":"24","humidity":"80","weatherDesc":[{"value":"Rain"}],"pressure":"1013"}]}`)
	}))
	defer service.Close()
	srv := toolgatetest.New(t,
		toolgatetest.Call("get_weather", `{"city":"São Paulo"}`).Tokens(400, 40),
		toolgatetest.Text("Rainy, 24 °C.").Tokens(500, 10))

	var out strings.Builder
	if err := answer(t.Context(), &out, srv.Model(), service.URL, "Weather in São Paulo?"); err != nil {
		t.Fatal(err)
	}
	const want = "\n[get_weather {\"city\":\"São Paulo\"}: admitted]\nRainy, 24 °C.\n(done, $0.002300)\n"
	if out.String() != want {
		t.Errorf("printed %q, want %q", out.String(), want)
	}
	const shown = `{"current_condition":[{"temp_C":"24","humidity":"80","weatherDesc":[{"value":"Rain"}]}]}`
	if got := srv.Requests()[1].Results()[0].Text; got != shown {
		t.Errorf("the model was shown %s", got)
	}
}
