package completions

import (
	"cmp"
	"strconv"
	"strings"
)

// callIDs gives each call a valid id of its own, and finds the call that a result answers. An id
// depends only on earlier messages, so it stays the same as the conversation grows.
type callIDs struct {
	turn   int // counts assistant messages
	taken  map[string]*call
	byID   map[string]*callGroup
	byName map[string]*callGroup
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
	return id != "" && len(id) <= maxLength && !strings.ContainsFunc(id, func(r rune) bool { return !isIDRune(r) })
}

func (c *callIDs) call(given, name string) string {
	id := c.unique(given)
	made := c.taken[id]
	c.join(c.byID, given, made)
	c.join(c.byName, name, made)
	return id
}

func (c *callIDs) unique(given string) string {
	if c.taken == nil {
		c.taken, c.byID, c.byName = map[string]*call{}, map[string]*callGroup{}, map[string]*callGroup{}
	}
	id := given
	if !isValidID(id, 64) || c.taken[id] != nil {
		id = strings.Map(func(r rune) rune {
			if isIDRune(r) {
				return r
			}
			return '_'
		}, cmp.Or(given[:min(len(given), 40)], "call"))
		for suffix := "_" + strconv.Itoa(len(c.taken)); ; {
			if id += suffix; c.taken[id] == nil {
				break
			}
		}
	}
	c.taken[id] = &call{id: id}
	return id
}

func (c *callIDs) join(groups map[string]*callGroup, key string, member *call) {
	g := groups[key]
	if g == nil {
		g = &callGroup{}
		groups[key] = g
	}
	if g.turn != c.turn {
		g.turn, g.calls = c.turn, g.calls[:0]
	}
	g.calls = append(g.calls, member)
}

// result returns the id of the call that a result answers or, if there is none, an id that no
// call will have.
func (c *callIDs) result(given, name string) string {
	g := c.byID[given]
	if given == "" && name != "" {
		g = c.byName[name]
	}
	if g == nil {
		return c.unique(given)
	}
	for len(g.calls) > 1 && g.calls[0].answered {
		g.calls = g.calls[1:]
	}
	g.calls[0].answered = true
	return g.calls[0].id
}
