package syntax

import "strings"

// trustedSource reads TOOL or TOOL.FIELD, whose parts are patterns.
func (p *parser) trustedSource() {
	source := p.pattern()
	parts := []string{source.Text}
	for p.accept(".") {
		parts = append(parts, p.pattern().Text)
	}
	p.file.Trusted = append(p.file.Trusted, Name{source.Pos, strings.Join(parts, ".")})
}
