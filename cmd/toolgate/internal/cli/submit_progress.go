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
	screen                *screen
	total, finished, done int
	cost                  spend.Cost
	drawn                 int // columns
}

// progressBar starts to show a batch's progress, if the screen is a terminal.
func (s *screen) progressBar(b *batch.Batch) *progressBar {
	bar := &progressBar{screen: s, total: len(b.Items)}
	if !s.terminal {
		return bar
	}
	for i := range b.Items {
		if b.Items[i].EndedEarlier {
			bar.count(&b.Items[i])
		}
	}
	bar.draw()
	b.OnStop = func(item *batch.Item) {
		bar.count(item)
		bar.draw()
	}
	return bar
}

func (p *progressBar) count(item *batch.Item) {
	p.finished++
	p.cost = p.cost.Add(item.Stop.Cost)
	if item.Stop.Reason == journal.StopDone {
		p.done++
	}
}

func (p *progressBar) draw() {
	const cells = 24
	filled := cells * p.finished / p.total
	text := fmt.Sprintf("[%s%s] %d/%d  %v", strings.Repeat("#", filled), strings.Repeat("-", cells-filled), p.finished, p.total, p.cost)
	if p.done < p.finished {
		text += fmt.Sprintf("  %d stopped", p.finished-p.done)
	}
	p.replace(text[:min(len(text), p.screen.width()-1)])
}

func (p *progressBar) clear() {
	if p.drawn > 0 {
		p.replace("")
	}
}

// replace redraws the line. It bypasses the screen's escaping, which would change the carriage
// returns. That is safe because the text holds nothing from a user or a model.
func (p *progressBar) replace(text string) {
	p.screen.mu.Lock()
	defer p.screen.mu.Unlock()
	io.WriteString(p.screen.file, fmt.Sprintf("\r%-*s\r%s", p.drawn, text, text))
	p.drawn, p.screen.midLine = len(text), text != ""
}
