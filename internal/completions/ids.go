package completions

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
)

// callIDs gives each call a valid id of its own, and finds the call that a result answers. An id
// depends only on earlier messages, so it stays the same as the conversation grows.
type callIDs struct {
	turn   int // counts assistant messages
	taken  int // counts the ids given out
	byID   map[string]*idUse
	byName map[string]*callGroup
}

func newCallIDs(expected int) callIDs {
	return callIDs{byID: make(map[string]*idUse, expected), byName: map[string]*callGroup{}}
}

// An idUse is all that is known of an id. Mostly the client's id is kept, so one entry serves a call.
type idUse struct {
	holder call      // the call that was given this id; zero while it is free
	sent   callGroup // the calls that came with it
}

type call struct {
	id       string
	answered bool
}

// A callGroup is the calls that share an id or a name, in the latest turn that has any.
type callGroup struct {
	turn  int
	calls []*call
}

func isIDRune(r rune) bool {
	return 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' || r == '_' || r == '-'
}

func isValidID(id string, maxLength int) bool {
	return id != "" && len(id) <= maxLength && !slices.ContainsFunc([]byte(id), func(c byte) bool { return !isIDRune(rune(c)) })
}

func (c *callIDs) call(given, name string) string {
	use := c.use(given)
	made := c.unique(given, use)
	if c.byName[name] == nil {
		c.byName[name] = &callGroup{}
	}
	c.join(&use.sent, made)
	c.join(c.byName[name], made)
	return made.id
}

func (c *callIDs) use(id string) *idUse {
	use := c.byID[id]
	if use == nil {
		use = &idUse{}
		c.byID[id] = use
	}
	return use
}

// unique takes the given id, whose entry is use, or else a free one like it.
func (c *callIDs) unique(given string, use *idUse) *call {
	id := given
	if !isValidID(id, 64) || use.holder.id != "" {
		id = strings.Map(func(r rune) rune {
			if isIDRune(r) {
				return r
			}
			return '_'
		}, cmp.Or(given[:min(len(given), 40)], "call"))
		for suffix := "_" + strconv.Itoa(c.taken); ; {
			id += suffix
			use = c.use(id)
			if use.holder.id == "" {
				break
			}
		}
	}
	c.taken++
	use.holder.id = id
	return &use.holder
}

func (c *callIDs) join(g *callGroup, member *call) {
	if g.turn != c.turn {
		g.turn, g.calls = c.turn, g.calls[:0]
	}
	g.calls = append(g.calls, member)
}

// result returns the id of the call that a result answers or, if there is none, an id that no
// call will have.
func (c *callIDs) result(given, name string) string {
	use := c.use(given)
	g := &use.sent
	if given == "" && name != "" {
		g = c.byName[name]
	}
	if g == nil || len(g.calls) == 0 {
		return c.unique(given, use).id
	}
	for len(g.calls) > 1 && g.calls[0].answered {
		g.calls = g.calls[1:]
	}
	g.calls[0].answered = true
	return g.calls[0].id
}
