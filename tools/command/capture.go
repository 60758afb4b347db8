package command

import "strings"

// largeOutput is the size past which a capture stops growing by steps.
const largeOutput = 2 << 20

// A capture keeps the start of a stream, and discards the rest.
type capture struct {
	limit  int
	onFull func() // may be nil
	kept   strings.Builder
	full   bool
}

func (c *capture) Write(p []byte) (int, error) {
	room := c.limit - c.kept.Len()
	keep := p[:min(len(p), room)]
	if size := c.kept.Len() + len(keep); size > c.kept.Cap() && size > largeOutput {
		// Pages that are never written cost no memory, whereas every step would leave a copy behind.
		c.kept.Grow(min(room, max(DefaultMaxOutput, len(keep))))
	}
	c.kept.Write(keep)
	if len(keep) < len(p) {
		c.full = true
		if c.onFull != nil {
			c.onFull()
		}
	}
	return len(p), nil
}

// text returns what was kept, less a byte order mark and the final line ending.
func (c *capture) text() string {
	return strings.TrimRight(strings.TrimPrefix(c.kept.String(), "\uFEFF"), "\r\n")
}
