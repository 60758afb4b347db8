package chat

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/toolgate/toolgate/internal/schema"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/llm"
	"github.com/toolgate/toolgate/tools/code"
)

// reply has a member answer the latest message, or returns why it does not.
func (c *conversation) reply(m *member) (End, error) {
	received := c.latest()
	source, text, end, err := c.intervene(m, received)
	if end != "" || err != nil {
		return end, err
	}
	var said Message
	if text != "" {
		said, err = c.sayText(m, source, text)
	} else {
		m.autoReplies++
		said, err = c.autoReply(m, received)
	}
	if err == nil && said.isEmpty() {
		end = NothingToSay
	}
	return end, err
}

// intervene gives the host and the member's person the chance to answer, and applies the rules for stopping.
func (c *conversation) intervene(m *member, received Message) (source Source, text string, end End, err error) {
	if m.IsTermination(received) {
		end = Terminated
	} else if m.autoReplies >= m.MaxAutoReplies {
		end = MaxAutoReplies
	}
	// The host's function is held to the same limits, or two of them could talk for ever.
	if m.Reply != nil && end == "" {
		text, err = c.run.outside(stepHost, m.Name, journal.ByOutsider, func() (string, error) { return m.Reply(c.run.ctx, slices.Clip(c.history)) })
		if !llm.IsBlank(text) || err != nil {
			m.autoReplies++
			return FromHost, text, "", err
		}
	}
	if m.HumanInput == Never || m.HumanInput == OnTerminate && end == "" {
		return "", "", end, nil
	}

	ifEmpty := "lets " + m.Name + " reply by itself"
	if end == Terminated || m.MaxAutoReplies == NoAutoReplies {
		ifEmpty = "ends the conversation"
	} else {
		end = ""
	}
	text, err = c.run.ask(Question{Agent: m.Name, Last: received,
		Prompt: fmt.Sprintf(`Reply to %s as %s ("exit" leaves; an empty reply %s)`, received.From, m.Name, ifEmpty)})
	switch text {
	case "":
		return "", "", end, err
	case "exit":
		return "", "", Exited, nil
	}
	m.autoReplies = 0
	return FromHuman, text, "", nil
}

func (c *conversation) autoReply(m *member, received Message) (Message, error) {
	if len(received.Calls) > 0 {
		return c.execute(m, c.member(received.From), received.Calls)
	}
	for _, nested := range m.nested {
		if !c.run.nesting[m.agent] && (len(nested.trigger) == 0 || slices.Contains(nested.trigger, received.From)) {
			return c.nest(m, nested.plans)
		}
	}
	if blocks := c.blocksFor(m); len(blocks) > 0 {
		return c.say(m, func() (Message, error) { return c.runCode(m, blocks) })
	}
	if m.model != nil {
		return c.think(m)
	}
	return c.sayText(m, FromHost, m.DefaultReply)
}

// think gets a message from a member's model, running on the way the calls that nobody else executes.
func (c *conversation) think(m *member) (Message, error) {
	for {
		if err := c.run.tell(m.participant, m.Name, func() llm.Content { return c.news(m) }); err != nil {
			return Message{}, err
		}
		m.heard = len(c.history)
		said, err := c.say(m, func() (Message, error) {
			text, calls, err := m.participant.Reply(c.run.ctx)
			said := Message{Source: FromModel, Text: text, Calls: calls}
			if len(calls) > 0 && c.executor(m, calls) == nil {
				said.To = m.Name
			}
			return said, err
		})
		if err != nil || !said.isPrivate() {
			return said, err
		}
		if _, err := c.execute(m, m, said.Calls); err != nil {
			return Message{}, err
		}
	}
}

// executor returns the first other member that executes one of the calls. It runs them all, so
// that they keep the model's order.
func (c *conversation) executor(caller *member, calls []llm.ToolUse) *member {
	for _, m := range c.present {
		if m != caller && slices.ContainsFunc(calls, func(call llm.ToolUse) bool { return slices.Contains(m.Executes, call.Name) }) {
			return m
		}
	}
	return nil
}

func (c *conversation) execute(executor, caller *member, calls []llm.ToolUse) (Message, error) {
	return c.say(executor, func() (Message, error) {
		blocks, err := caller.participant.Execute(c.run.ctx)
		said := Message{Source: FromTools}
		if executor == caller {
			said.To = caller.Name
		}
		for i, block := range blocks {
			result, _ := block.ToolResult()
			said.Results = append(said.Results, ToolResult{result.ID, calls[i].Name, result.Text, result.IsError})
		}
		return said, err
	})
}

// nest holds conversations aside. They do not nest again for the same agent, so they come to an end.
func (c *conversation) nest(m *member, plans []*plan) (Message, error) {
	received, own := c.latestWritten()
	c.run.nesting[m.agent] = true
	last, err := c.run.sequence(plans, passage{received.String(), own}, c.depth+1)
	delete(c.run.nesting, m.agent)
	if err != nil {
		return Message{}, err
	}
	return c.passOn(m, FromNested, last.summary)
}

// blocksFor returns the code of the newest message that has any, among those since the member
// last spoke. What a tool or a script printed is never run, and nothing runs twice.
func (c *conversation) blocksFor(m *member) []code.Block {
	if m.code == nil {
		return nil
	}
	for i, said := range slices.Backward(c.history[m.spoke:]) {
		if said.Source == FromCode {
			break
		}
		if blocks := code.Blocks(c.written[m.spoke+i]); len(blocks) > 0 && !said.isPrivate() {
			return blocks
		}
	}
	return nil
}

// runCode passes blocks through the gate in order, until one fails. Their ids are the same after
// a resume, so none runs again.
func (c *conversation) runCode(m *member, blocks []code.Block) (Message, error) {
	var all code.Outcome
	for i := 0; i < len(blocks) && all.ExitCode == 0; i++ {
		input, _ := schema.Encode(blocks[i]) // two strings
		id := fmt.Sprintf("code_%d_%d", c.run.taken, i+1)
		result, err := m.participant.Call(c.run.ctx, m.code, llm.ToolUse{ID: id, Name: m.Code.Name, Input: json.RawMessage(input)})
		if err != nil {
			return Message{}, err
		}
		outcome := code.ParseOutcome(result.Block.Text())
		if result.Status != journal.StatusOK {
			outcome = code.Outcome{ExitCode: 1, Output: result.Block.Text()}
		}
		all.ExitCode, all.Output = outcome.ExitCode, all.Output+outcome.Output
	}
	return Message{Source: FromCode, Text: all.String()}, nil
}
