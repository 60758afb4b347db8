// Toolgate runs Claude's tool calls behind schemas, contracts, approvals and budgets.
// Try "toolgate demo", which needs no key.
package main

import (
	"os"
	_ "time/tzdata" // for the timezone setting, on machines that have no zone database

	"github.com/toolgate/toolgate/cmd/toolgate/internal/cli"
)

func main() { os.Exit(cli.Main()) }
