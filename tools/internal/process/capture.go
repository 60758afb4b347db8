// Package process holds what the tools that run programs share.
package process

import "strings"

const (
	// largeOutput is the size past which a capture stops growing by steps.
	largeOutput = 2 << 20
	largeStep   = 64 << 20
)

// A Capture keeps the start of a stream, and discards the rest.
type Capture struct {
	Limit  int
	OnFull func() // may be nil
	Full   bool   // something was discarded
	kept   strings.Builder
}

func (c *Capture) Write(p []byte) (int, error) {
	room := c.Limit - c.kept.Len()
	keep := p[:min(len(p), room)]
	if size := c.kept.Len() + len(keep); size > c.kept.Cap() && size > largeOutput {
		// Pages that are never written cost no memory, whereas every step would leave a copy behind.
		c.kept.Grow(min(room, max(largeStep, len(keep))))
	}
	c.kept.Write(keep)
	if len(keep) < len(p) {
		c.Full = true
		if c.OnFull != nil {
			c.OnFull()
		}
	}
	return len(p), nil
}

// String returns what was kept.
func (c *Capture) String() string { return c.kept.String() }

// Text returns what was kept, less a byte order mark and the final line ending.
func (c *Capture) Text() string {
	return strings.TrimRight(strings.TrimPrefix(c.String(), "\uFEFF"), "\r\n")
}
