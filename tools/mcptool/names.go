package mcptool

import (
	"crypto/sha256"
	"fmt"
	"slices"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/internal/toolname"
)

// Merge returns your own tools followed by those of the clients, under distinct and valid names.
//
// A tool keeps its name, with _ for each character that the API refuses, unless another has the
// same. Then every MCP tool of that name becomes server_name, whatever the order of the clients.
func Merge(own []toolgate.Tool, clients ...*Client) []toolgate.Tool {
	tools := slices.Clone(own)
	var choices [][3]string // for each tool, from the best name to the last resort
	for _, tool := range own {
		choices = append(choices, [3]string{tool.Name, tool.Name, tool.Name})
	}
	for _, c := range clients {
		for _, tool := range c.tools {
			prefixed := toolname.Valid(c.server.Name + "_" + tool.Name)
			sum := sha256.Sum256([]byte(c.server.Name + "\x00" + tool.Name))
			hashed := fmt.Sprintf("%.*s_%x", toolname.MaxLength-9, prefixed, sum[:4])
			tools, choices = append(tools, tool), append(choices, [3]string{toolname.Valid(tool.Name), prefixed, hashed})
		}
	}
	settled, taken := make([]bool, len(tools)), map[string]bool{}
	for round := range 3 {
		wanted := map[string]int{}
		for i := range tools {
			if !settled[i] {
				wanted[choices[i][round]]++
			}
		}
		for i := range tools {
			if name := choices[i][round]; !settled[i] {
				tools[i].Name, settled[i] = name, i < len(own) || wanted[name] == 1 && !taken[name]
				taken[name] = taken[name] || settled[i]
			}
		}
	}
	return tools
}
