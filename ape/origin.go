package ape

import (
	"slices"

	"github.com/toolgate/toolgate/ape/internal/compile"
	"github.com/toolgate/toolgate/internal/origin"
)

// ReadsOrigin reports whether any rule asks where a value came from, or reads a call's turn.
func (p *Program) ReadsOrigin() bool { return p.compiled.ReadsOrigin }

// Trusted returns the results and fields that the program's files list as trusted.
func (p *Program) Trusted() []string { return slices.Clone(p.trusted) }

// declareTrusted joins the lists of all the files, since a run has one history.
func (p *Program) declareTrusted(modules []*compile.Module) {
	for _, m := range modules {
		for _, source := range m.File.Trusted {
			if _, err := origin.NewTrust(source.Text); err != nil {
				p.sources.Errorf(source.Pos, "", "%v", err)
			}
			p.trusted = append(p.trusted, source.Text)
		}
	}
	p.trust, _ = origin.NewTrust(p.trusted...) // each fault has been reported, with its place
}
