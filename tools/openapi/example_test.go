package openapi_test

import (
	"fmt"
	"log"

	"github.com/toolgate/toolgate/tools/openapi"
)

// The description has GET, PATCH and DELETE for /orders/{id}, as getOrder, orders/update and deleteOrder.
func Example() {
	tools, err := openapi.Load("testdata/example.yaml", openapi.Options{Exclude: []string{"delete*"}})
	if err != nil {
		log.Fatal(err)
	}
	for _, tool := range tools {
		fmt.Println(tool.Name, tool.Effect)
	}
	// Output:
	// getOrder read
	// orders_update write
}
