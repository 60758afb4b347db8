package chat

import (
	"fmt"
	"slices"
	"strings"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/llm"
)

// A conversation is a plan in progress.
type conversation struct {
	*plan
	run   *run
	depth int

	history []Message
	written []string // of each message, as in a passage
	summary passage
	end     End

	opener  *member
	present []*member // as plan.members
	last    *member   // whose turn it was last
	manager member
	signed  []llm.Block // the history with the speakers' names, each encoded once for all who hear it
}

// A member is an agent's place in one conversation.
type member struct {
	*agent
	participant *toolgate.Participant
	heard       int // messages of the history that its model has been told
	spoke       int // messages of the history up to its own last
	autoReplies int
}

func (r *run) begin(p *plan, depth int) *conversation {
	c := &conversation{plan: p, run: r, depth: depth, opener: &member{agent: p.from}}
	for _, a := range p.members {
		m := &member{agent: a, participant: r.newParticipant(a.Name, a.model)}
		c.present = append(c.present, m)
		if a == p.from {
			c.opener = m
		}
	}
	if p.manager != nil {
		c.manager.participant = r.newParticipant(managerName, p.manager)
	}
	return c
}

// hold opens the conversation with a message, and gives out turns until it ends.
func (c *conversation) hold(message passage) (err error) {
	c.end, c.summary, c.last = "", passage{}, c.opener
	for _, m := range c.present {
		m.autoReplies = 0
	}
	if _, err := c.passOn(c.opener, FromOpener, message); err != nil {
		return err
	}
	var end End
	for turns := 1; end == ""; turns++ {
		end, err = c.turn(turns)
		if err != nil {
			return err
		}
	}
	summary, err := c.summarise()
	if err != nil {
		return err
	}
	if _, err := c.run.text(stepEnd, "", func() (string, error) { return string(end), nil }); err != nil {
		return err
	}
	c.end, c.summary = end, summary
	return nil
}

// turn lets the next agent speak, after the given number of turns.
func (c *conversation) turn(turns int) (End, error) {
	if c.Group != nil {
		return c.groupTurn(turns)
	}
	speaker := c.peer(c.last)
	if c.MaxTurns > 0 && turns >= 2*c.MaxTurns {
		return MaxTurns, nil
	}
	c.last = speaker
	return c.reply(speaker)
}

func (c *conversation) peer(m *member) *member {
	if m == c.present[0] {
		return c.present[1]
	}
	return c.present[0]
}

func (c *conversation) member(name string) *member {
	if i := slices.IndexFunc(c.present, func(m *member) bool { return m.Name == name }); i >= 0 {
		return c.present[i]
	}
	return nil
}

// latest returns the last message that others heard.
func (c *conversation) latest() Message {
	m, _ := c.latestWritten()
	return m
}

// latestWritten also returns the part of it whose code may run.
func (c *conversation) latestWritten() (Message, string) {
	for i, m := range slices.Backward(c.history) {
		if !m.isPrivate() {
			return m, c.written[i]
		}
	}
	return Message{}, ""
}

// say adds what compose returns to the history, unless it is empty.
func (c *conversation) say(speaker *member, compose func() (Message, error)) (Message, error) {
	m, err := c.run.step(stepMessage, speaker.Name, func() (Message, error) {
		m, err := compose()
		m.Depth = c.depth
		if m.To == "" && c.Group == nil {
			m.To = c.peer(speaker).Name
		}
		return m, err
	})
	if err == nil && !m.isEmpty() {
		own := m.Text
		if m.Source == FromCode {
			own = ""
		}
		c.history, c.written = append(c.history, m), append(c.written, own)
		speaker.spoke = len(c.history)
	}
	return m, err
}

func (c *conversation) sayText(speaker *member, source Source, text string) (Message, error) {
	return c.say(speaker, func() (Message, error) { return Message{Source: source, Text: text}, nil })
}

// passOn says what may have come from another conversation.
func (c *conversation) passOn(speaker *member, source Source, p passage) (Message, error) {
	m, err := c.sayText(speaker, source, p.text)
	if err == nil && !m.isEmpty() {
		c.written[len(c.written)-1] = p.written
	}
	return m, err
}

// sign returns a message of the history as a block that names its speaker.
func (c *conversation) sign(i int) llm.Block {
	if i >= len(c.signed) {
		c.signed = append(c.signed, make([]llm.Block, len(c.history)-len(c.signed))...)
	}
	if c.signed[i] == nil {
		c.signed[i] = llm.Text(c.history[i].From + ": " + c.history[i].String() + "\n")
	}
	return c.signed[i]
}

// overhear returns the history from a message on, for someone who takes no part.
func (c *conversation) overhear(from int) (content llm.Content) {
	for i := from; i < len(c.history); i++ {
		if !c.history[i].isPrivate() {
			content = append(content, c.sign(i))
		}
	}
	return content
}

// news returns what a member's transcript lacks. All of it is the user's turn, even what was
// said in the member's name, since a model's own turns are those that it wrote.
func (c *conversation) news(m *member) (content llm.Content) {
	if c.Group != nil && m.heard == 0 {
		content = append(content, llm.Text(fmt.Sprintf("You are %s, in a conversation among %s. Write only your own message.\n",
			m.Name, strings.Join(c.Group.Members, ", "))))
	}
	for i := m.heard; i < len(c.history); i++ {
		switch said := c.history[i]; {
		case said.isPrivate(), said.From == m.Name && said.Source == FromModel:
		case said.Source == FromTools && c.history[i-1].From == m.Name: // the gate has put them there
		case said.From == m.Name:
			content = append(content, llm.Text("Sent in your name: "+said.String()+"\n"))
		case c.Group == nil && len(content) == 0 && i == len(c.history)-1:
			content = append(content, llm.Text(said.String()))
		default:
			content = append(content, c.sign(i))
		}
	}
	return content
}

func (c *conversation) summarise() (passage, error) {
	switch s := c.Summary; {
	case s.Func != nil:
		text, err := c.run.outside(stepHost, "", journal.ByOutsider, func() (string, error) { return s.Func(c.run.ctx, slices.Clip(c.history)) })
		return written(text), err
	case s.Method == Reflection:
		name := c.summariser.Name
		text, err := c.run.consult(c.run.newParticipant(name, c.reflector), name, func() llm.Content { return append(c.overhear(0), llm.Text(s.Prompt)) })
		return written(text), err
	case s.Method == LastMessage:
		// A bare TERMINATE sums up nothing, so the message before it does.
		for i, m := range slices.Backward(c.history) {
			if text, _ := cutTerminate(m.String()); text != "" && !m.isPrivate() {
				return passage{text, c.written[i]}, nil
			}
		}
	}
	return passage{}, nil
}
