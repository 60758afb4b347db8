package guard_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/guard"
	"github.com/toolgate/toolgate/llm"
)

// A read that fails is tried again, and the model sees only the success.
func Example() {
	ctx := context.Background()
	attempts := 0
	stock := toolgate.Func("get_stock", "The number in stock.", func(context.Context, struct{}) (string, error) {
		attempts++
		if attempts < 3 {
			return "", errors.New("the warehouse is busy")
		}
		return fmt.Sprint("12 left, says attempt ", attempts), nil
	}, toolgate.ReadOnly())
	stock, err := guard.Policy{Retries: 2, RetryWait: time.Millisecond}.Apply(stock)
	if err != nil {
		log.Fatal(err)
	}

	gate, err := toolgate.NewGate(stock)
	if err != nil {
		log.Fatal(err)
	}
	session, err := gate.Open(ctx, nil)
	if err != nil {
		log.Fatal(err)
	}
	defer session.Close(ctx)
	result, err := session.Call(ctx, llm.ToolUse{Name: "get_stock", Input: []byte(`{}`)})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(result.Text())
	// Output: 12 left, says attempt 3
}
