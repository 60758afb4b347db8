package rerun_test

import (
	"context"
	"fmt"
	"log"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/toolgatetest/rerun"
)

// printingT stands in for the *testing.T of a test.
type printingT struct{}

func (printingT) Helper()                           {}
func (printingT) Cleanup(func())                    {}
func (printingT) Errorf(format string, args ...any) { fmt.Printf(format+"\n", args...) }
func (printingT) Fatalf(format string, args ...any) { log.Fatalf(format, args...) }

// The recorded run refunded 60. Today's schema allows only 50, so the test fails.
func Example() {
	type Refund struct {
		Amount int `json:"amount" jsonschema:"maximum=50"`
	}
	refund := toolgate.Func("refund", "Refunds an order.", func(context.Context, Refund) (string, error) { return "refunded", nil })

	var t printingT
	run := rerun.Load(t, "testdata/example.json").Run(t, []toolgate.Tool{refund})
	run.CalledOnce("refund", `{"amount":60}`)
	// Output:
	// refund {"amount":60} ran 0 times, want 1
	// The run's 1 calls:
	//   refund {"amount":60}: refused: The call was refused and did not run:
	// - /amount: must be at most 50, but got 60
}
