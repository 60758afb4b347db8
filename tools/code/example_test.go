package code_test

import (
	"fmt"

	"github.com/toolgate/toolgate/tools/code"
)

// A block whose fence is not closed may have been cut off, so it never runs.
func ExampleBlocks() {
	for _, block := range code.Blocks("Try this:\n```python\nprint(1 + 2)\n```\nThen:\n```sh\nrm -r bu") {
		fmt.Printf("%s %q\n", block.Language, block.Code)
	}
	// Output: python "print(1 + 2)\n"
}
