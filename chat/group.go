package chat

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"

	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/llm"
)

// choiceTries is how often a model or a person is asked for a speaker.
const choiceTries = 3

func (c *conversation) groupTurn(turns int) (End, error) {
	switch {
	case c.Group.IsTermination(c.latest()):
		return Terminated, nil
	case turns >= c.MaxTurns:
		return MaxTurns, nil
	}
	speaker, end, err := c.nextSpeaker()
	if speaker == nil {
		return end, err
	}
	c.last = speaker
	end, err = c.reply(speaker)
	if end == NothingToSay {
		end = ""
	}
	return end, err
}

func (c *conversation) nextSpeaker() (*member, End, error) {
	if latest := c.latest(); len(latest.Calls) > 0 {
		if executor := c.executor(c.member(latest.From), latest.Calls); executor != nil {
			return executor, "", nil
		}
	}
	var name string
	var err error
	switch candidates := c.candidates(); {
	case len(candidates) == 0:
	case c.Group.Select != nil:
		name, err = c.run.outside(stepHost, "", journal.ByRuntime, func() (string, error) {
			name, err := c.Group.Select(c.run.ctx, slices.Clip(c.history), slices.Clone(candidates))
			if err == nil && name != "" && !slices.Contains(candidates, name) {
				err = fmt.Errorf("the group's Select chose %q, who is not among %s", name, strings.Join(candidates, ", "))
			}
			return name, err
		})
	case len(candidates) == 1 || c.Group.Selection == RoundRobin:
		name = candidates[0]
	case c.Group.Selection == Random:
		name, err = c.run.text(stepSpeaker, "", func() (string, error) { return candidates[rand.IntN(len(candidates))], nil })
	case c.Group.Selection == Manual:
		name, err = c.askPerson(candidates)
		if name == "" && err == nil {
			return nil, Exited, nil
		}
	default:
		name, err = c.askManager(candidates)
	}
	return c.member(name), NoSpeaker, err
}

// candidates returns who may speak next, starting with the next in order.
func (c *conversation) candidates() []string {
	var names []string
	after := slices.Index(c.present, c.last) + 1
	for i := range c.present {
		m := c.present[(after+i)%len(c.present)]
		allowed := c.Group.Transitions == nil || slices.Contains(c.Group.Transitions[c.last.Name], m.Name)
		if allowed && (m != c.last || !c.Group.NoRepeat) {
			names = append(names, m.Name)
		}
	}
	return names
}

// askPerson returns "" if they end the conversation.
func (c *conversation) askPerson(candidates []string) (string, error) {
	var list []string
	for i, name := range candidates {
		list = append(list, fmt.Sprintf("%d %s", i+1, name))
	}
	for range choiceTries {
		answer, err := c.run.ask(Question{Last: c.latest(), Candidates: slices.Clone(candidates),
			Prompt: fmt.Sprintf(`Choose the next speaker: %s ("exit" leaves; an empty reply takes the first)`, strings.Join(list, ", "))})
		switch n, _ := strconv.Atoi(answer); {
		case err != nil || answer == "exit":
			return "", err
		case answer == "":
			return candidates[0], nil
		case slices.Contains(candidates, answer):
			return answer, nil
		case n >= 1 && n <= len(candidates):
			return candidates[n-1], nil
		}
	}
	return candidates[0], nil
}

// askManager keeps one transcript for all the choices, so each adds only the messages since the last.
func (c *conversation) askManager(candidates []string) (string, error) {
	question := "Who speaks next?"
	for range choiceTries {
		answer, err := c.run.consult(c.manager.participant, managerName, func() llm.Content {
			choice := "one member's name"
			if len(candidates) < len(c.present) {
				choice = "one of: " + strings.Join(candidates, ", ")
			}
			return append(c.overhear(c.manager.heard), llm.Text(question+" Answer with only "+choice+"."))
		})
		if err != nil {
			return "", err
		}
		c.manager.heard = len(c.history)
		if named := mentioned(answer, candidates); len(named) == 1 {
			return named[0], nil
		}
		question = "That did not name exactly one who may speak."
	}
	return candidates[0], nil
}

// mentioned returns the names that are words of text, in any letter case unless the whole text is one.
func mentioned(text string, names []string) []string {
	text = strings.TrimSpace(text)
	if slices.Contains(names, text) {
		return []string{text}
	}
	words := strings.FieldsFunc(text, isNotInName)
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		return !slices.ContainsFunc(words, func(word string) bool { return strings.EqualFold(word, name) })
	})
}

func managerPrompt(own string, members []*agent) string {
	var b strings.Builder
	b.WriteString(cmp.Or(own, "You choose who speaks next in a conversation, so that its task gets done.") + "\nThe members are:")
	for _, m := range members {
		fmt.Fprintf(&b, "\n- %s: %s", m.Name, m.role())
	}
	return b.String()
}

func (a *agent) role() string {
	var does []string
	if a.HumanInput != Never {
		does = append(does, "Speaks for a person.")
	}
	if a.code != nil {
		does = append(does, "Runs the code that others write.")
	}
	if len(a.Executes) > 0 {
		does = append(does, "Runs the tools that others call.")
	}
	return cmp.Or(a.Description, a.LLM.System, strings.Join(does, " "), "Has no stated role.")
}
