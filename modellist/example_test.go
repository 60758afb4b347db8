package modellist_test

import (
	"fmt"
	"log"

	"github.com/toolgate/toolgate/modellist"
)

func Example() {
	list, err := modellist.Parse([]byte(`[
		{"model": "claude-sonnet-5-6", "api_type": "anthropic"},
		{"model": "llama3.3", "base_url": "http://localhost:11434/v1", "price": [0.001, 0.002], "tags": ["cheap"]}
	]`))
	if err != nil {
		log.Fatal(err)
	}
	list = list.Filter(map[string][]string{"tags": {"cheap"}})
	models, err := list.Models(nil)
	if err != nil {
		log.Fatal(err)
	}
	prices, err := list.Prices()
	if err != nil {
		log.Fatal(err)
	}
	for _, model := range models {
		fmt.Println(model.Name(), "costs", prices[model.Name()].Input, "for a million tokens of input")
	}
	// Output: llama3.3 costs 1.00 for a million tokens of input
}
