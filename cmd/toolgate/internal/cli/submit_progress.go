package cli

import (
	"fmt"
	"io"
	"strings"

	"github.com/toolgate/toolgate/cmd/toolgate/internal/batch"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/spend"
)

// A progressBar keeps one line of a terminal up to date with a batch.
type progressBar struct {
	screen              *screen
	total, rested, done int
	cost                spend.Cost
	drawn               int // columns
}

// progressBar starts to show a batch's progress, if the screen is a terminal.
func (s *screen) progressBar(b *batch.Batch) *progressBar {
	bar := &progressBar{screen: s, total: len(b.Items)}
	if !s.terminal {
		return bar
	}
	for i := range b.Items {
		if b.Items[i].Earlier {
			bar.count(&b.Items[i])
		}
	}
	bar.draw()
	b.OnRest = func(item *batch.Item) {
		bar.count(item)
		bar.draw()
	}
	return bar
}

func (p *progressBar) count(item *batch.Item) {
	p.rested++
	p.cost = p.cost.Add(item.Stop.Cost)
	if item.Stop.Reason == journal.StopDone {
		p.done++
	}
}

func (p *progressBar) draw() {
	const cells = 24
	filled := cells * p.rested / p.total
	text := fmt.Sprintf("[%s%s] %d/%d  %v", strings.Repeat("#", filled), strings.Repeat("-", cells-filled), p.rested, p.total, p.cost)
	if p.done < p.rested {
		text += fmt.Sprintf("  %d stopped", p.rested-p.done)
	}
	p.replace(text[:min(len(text), p.screen.width()-1)])
}

func (p *progressBar) clear() {
	if p.drawn > 0 {
		p.replace("")
	}
}

// replace goes past the screen's escaping, for the sake of the carriage return. The text is all ours.
func (p *progressBar) replace(text string) {
	p.screen.mu.Lock()
	defer p.screen.mu.Unlock()
	io.WriteString(p.screen.file, fmt.Sprintf("\r%-*s\r%s", p.drawn, text, text))
	p.drawn, p.screen.midLine = len(text), text != ""
}
