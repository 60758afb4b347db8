package websearch

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/internal/redact"
	"github.com/toolgate/toolgate/tools/httptool"
)

// Options configure the tool. All are optional.
type Options struct {
	APIKey  string // "" means the variable SERPAPI_API_KEY
	BaseURL string // "" means the variable SERPAPI_BASE_URL, or else https://serpapi.com
	// MaxLength is the most characters that a result may have; 0 means 1,000.
	MaxLength int
	// Location, Country and Language are SerpApi's location, gl and hl.
	Location, Country, Language string
}

// ErrNoKey means that neither the options nor the environment give a key.
var ErrNoKey = errors.New("web_search needs a SerpApi key: set SERPAPI_API_KEY")

const schema = `{"type":"object","properties":{"query":{"type":"string","minLength":1,"maxLength":2000,` +
	`"description":"What to search for, as you would type it into Google."}},"required":["query"],"additionalProperties":false}`

// New returns the tool, a read named web_search. It answers with Google's answer box if there is
// one, else the knowledge graph, else the top results.
func New(o Options) (toolgate.Tool, error) {
	key := strings.TrimSpace(cmp.Or(o.APIKey, os.Getenv("SERPAPI_API_KEY")))
	if key == "" {
		return toolgate.Tool{}, ErrNoKey
	}
	if o.MaxLength < 0 {
		return toolgate.Tool{}, errors.New("web_search: the length limit cannot be negative")
	}
	query := map[string]string{"q": "{query}"}
	for name, value := range map[string]string{"engine": "google", "api_key": key, "location": o.Location, "gl": o.Country, "hl": o.Language} {
		if value != "" {
			query[name] = httptool.Literal(value)
		}
	}
	base := cmp.Or(o.BaseURL, os.Getenv("SERPAPI_BASE_URL"), "https://serpapi.com")
	tool, err := httptool.New(toolgate.Tool{
		Name:        "web_search",
		Description: "Search the web with Google, for facts that are recent or that you do not know, such as the weather, prices and news.",
		Schema:      json.RawMessage(schema),
		Secrets:     []string{key},
	}, httptool.Request{URL: httptool.Literal(strings.TrimSuffix(base, "/")) + "/search.json", Query: query})
	if err != nil {
		return toolgate.Tool{}, err
	}
	fetch, secrets := tool.Handler, redact.Secrets(nil).With(key)
	tool.Handler = func(ctx context.Context, call *toolgate.Call) (toolgate.Output, error) {
		page, err := fetch(ctx, call)
		if err != nil {
			return toolgate.Output{}, err
		}
		text, err := answer(page.Text)
		// Masked before it is cut, or the first half of the key could show.
		return toolgate.Output{Text: shorten(secrets.Hide(text), cmp.Or(o.MaxLength, 1000))}, err
	}
	return tool, nil
}

func answer(body string) (string, error) {
	page := gjson.Parse(body)
	if !page.IsObject() || !json.Valid([]byte(body)) {
		return "", errors.New("the search service did not answer with a JSON object")
	}
	if text := summarise(page); text != "" {
		return text, nil
	}
	// A search without results is a success that also carries an error.
	if problem := page.Get("error"); problem.Exists() && page.Get("search_metadata.status").Str != "Success" {
		return "", fmt.Errorf("the search failed: %s", problem)
	}
	return "No results.", nil
}

func shorten(text string, limit int) string {
	if characters := []rune(text); len(characters) > limit {
		return string(characters[:limit-1]) + "…"
	}
	return text
}
