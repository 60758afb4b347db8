// Package modellist reads a list of models in the form of AutoGen's OAI_CONFIG_LIST, and turns it
// into models to try in order.
//
//	list, err := modellist.Load("OAI_CONFIG_LIST")
//	list = list.Filter(map[string][]string{"tags": {"cheap"}})
//	models, err := list.Models(nil)
//	prices, err := list.Prices()
//	agent, err := toolgate.NewAgent(toolgate.Config{Model: models[0], Fallbacks: models[1:], Prices: prices})
//
// Package project loads a whole toolgate.yaml, with its list.
//
// # Entries
//
//   - An api_type of azure uses the deployment azure_deployment, or else the model without its dots, at
//     base_url and api_version. Any api_type but anthropic, azure and openai names a server in OpenAI's
//     format, and needs a base_url.
//   - api_key and default_headers apply to all built-in models. With no api_key, an Azure entry sends
//     AZURE_OPENAI_API_KEY. ANTHROPIC_API_KEY and OPENAI_API_KEY go only to the addresses that they are
//     for.
//   - request holds members of the requests to that model; see [llm.Request.With]. AutoGen's
//     extra_body, max_tokens, temperature, top_p, seed, stop, reasoning_effort and the two penalties
//     are read in the same way, but a Claude model is given only those that it has.
//   - price is [input, output], in dollars per 1,000 tokens. A model in the built-in table keeps the
//     ratios of its cache rates to its input rate, and any other pays the input rate for cache reads.
//     The cache writes of a model other than Claude have an unknown cost.
package modellist
