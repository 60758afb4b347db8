package external

import (
	"regexp"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/internal/toolname"
	"github.com/toolgate/toolgate/journal"
)

// A client does not say what its tools do. The loop takes a tool with no stated effect for a write, and so
// does a policy for each tool that the operator has singled out, by an entry or a contract. Only what is
// plainly a look-up is spared, since a person would otherwise be asked about every retry of one.

// effectOf returns a tool's effect, given what its options state.
func (p *Policy) effectOf(tool string, stated journal.Effect, assumesWrites bool) journal.Effect {
	task := p.taskFor(tool)
	switch {
	case stated != "":
		return stated
	case p.isNamed(tool), task != nil && task.IsCounted():
		return journal.Write
	case assumesWrites && task != nil && task.IsContract() && !p.isLookUp(tool):
		return journal.Write
	}
	return journal.Unstated
}

// mayWrite is [journal.External.MayWrite]. Of such tools, one that is only under a rule or a pattern is not
// taken for a write, since it may be a shell, whose failed commands are tried again all the time.
func (p *Policy) mayWrite(tool string, stated journal.Effect) bool {
	return p.effectOf(tool, stated, false) == journal.Unstated && p.Restricts(tool) && !p.isLookUp(tool)
}

// isLookUp reports whether a tool's name says that it only reads, or its contract serves only to give rules its results.
func (p *Policy) isLookUp(tool string) bool {
	task := p.taskFor(tool)
	return isNamedAsLookUp(tool) || task != nil && task.ResultsAreRead() && !task.HasPreconditions()
}

var (
	lookUpVerbs = []string{"get", "list", "search", "find", "read", "fetch", "look", "lookup", "describe"}
	wordOfName  = regexp.MustCompile(`[A-Z]?[a-z0-9]+|[A-Z]+`)
)

// isNamedAsLookUp is true of get_order and listOrders, but not of get_or_create_user or find_and_replace.
func isNamedAsLookUp(tool string) bool {
	words := wordOfName.FindAllString(toolname.Bare(tool), -1)
	for i := range words {
		words[i] = strings.ToLower(words[i])
	}
	return len(words) > 0 && slices.Contains(lookUpVerbs, words[0]) && !slices.Contains(words, "and") && !slices.Contains(words, "or")
}
