package websearch_test

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/llm"
	"github.com/toolgate/toolgate/tools/websearch"
)

const key = "dummy-key+0123456789"

func search(t *testing.T, answer http.HandlerFunc) *journal.Result {
	t.Helper()
	server := httptest.NewServer(answer)
	defer server.Close()
	if answer == nil {
		server.Close()
	}
	tool, err := websearch.New(websearch.Options{APIKey: key, BaseURL: server.URL, Language: "en"})
	if err != nil {
		t.Fatal(err)
	}
	gate, err := toolgate.NewGate(tool)
	if err != nil {
		t.Fatal(err)
	}
	session, _ := gate.Open(t.Context(), nil)
	result, err := session.Call(t.Context(), llm.ToolUse{Name: "web_search", Input: []byte(`{"query":"a&b"}`)})
	if err != nil {
		t.Fatal(err)
	}
	return result
}

// The pages are written to SerpApi's documented shapes; none is a recording.
func TestAnswers(t *testing.T) {
	const others = `"knowledge_graph":{"title":"Oslo","kgmid":"/m/1","description":"A city."},"organic_results":[{"title":"T","link":"L","snippet":"S"}]`
	for page, want := range map[string]string{
		`"answer_box":{"type":"weather_result","forecast":[{"day":"Mon","temperature":{"high":"70"},"thumbnail":"x"}],"temperature":"64","unit":"Fahrenheit","weather":"Sunny"},` + others: "temperature: 64\nunit: Fahrenheit\nweather: Sunny\ntype: weather_result\nforecast: day Mon, temperature high 70",
		`"answer_box":{"stock":"ABC","price":189.50,"currency":"USD"}`:                 "price: 189.50\ncurrency: USD\nstock: ABC",
		`"answer_box":{"price":0.92,"result":"0.92 Euro"}`:                             "result: 0.92 Euro\nprice: 0.92",
		`"answer_box":{"pronunciation_audio":"x","definitions":["one","two"]}`:         "definitions: one; two",
		`"answer_box":[{"result":"4"},{"snippet":"four","link":"L"}]`:                  "result: 4\n\nsnippet: four\nlink: L",
		`"answer_box_list":[{"answer":"1889"}]`:                                        "answer: 1889",
		`"answer_box":{"type":"map","thumbnail":"x"},` + others:                        "title: Oslo\ndescription: A city.",
		`"organic_results":[{"title":"T","link":"L","snippet":"S"}]`:                   "1. T (L)\nS",
		`"search_metadata":{"status":"Success"},"error":"Google returned no results."`: "No results.",
		`"answer_box":{"answer":"` + strings.Repeat("é", 2000) + `"}`:                  "answer: " + strings.Repeat("é", 991) + "…",
	} {
		result := search(t, func(w http.ResponseWriter, r *http.Request) {
			if want := "/search.json?api_key=dummy-key%2B0123456789&engine=google&hl=en&q=a%26b"; r.RequestURI != want {
				t.Errorf("requested %s", r.RequestURI)
			}
			fmt.Fprintf(w, "{%s}", page)
		})
		if result.Status != journal.StatusOK || result.Text() != want {
			t.Errorf("got %s %q, want %q", result.Status, result.Text(), want)
		}
	}
}

func TestTheKeyIsInNoResult(t *testing.T) {
	for want, answer := range map[string]http.HandlerFunc{
		"cannot be reached": nil,
		"without an answer": func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
		"401": func(w http.ResponseWriter, r *http.Request) {
			http.Error(w, "bad key in "+r.RequestURI, http.StatusUnauthorized)
		},
		"search failed": func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintf(w, `{"error":"%s"}`, key) },
		"JSON object":   func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "<html>", key) },
		"…": func(w http.ResponseWriter, _ *http.Request) {
			fmt.Fprintf(w, `{"answer_box":{"answer":"%s"}}`, strings.Repeat("x", 983)+key)
		},
	} {
		if text := search(t, answer).Text(); !strings.Contains(text, want) || strings.Contains(text, "dummy") {
			t.Errorf("got %q, want %q", text, want)
		}
	}
}

func TestAMissingKeyIsNamed(t *testing.T) {
	t.Setenv("SERPAPI_API_KEY", "")
	if _, err := websearch.New(websearch.Options{}); !errors.Is(err, websearch.ErrNoKey) {
		t.Error(err)
	}
}
