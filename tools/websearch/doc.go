// Package websearch is a tool that searches Google through SerpApi.
//
//	search, err := websearch.New(websearch.Options{}) // reads SERPAPI_API_KEY
//	agent, err := toolgate.NewAgent(toolgate.Config{Model: model, Tools: []toolgate.Tool{search}})
//
// The key is masked in every result and error. Results are text that outsiders wrote, so see
// [toolgate.WithOrigin] if the agent can also send or pay. The tests use pages in SerpApi's documented
// shapes, and not the live service.
package websearch
