package chat_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/toolgate/toolgate/chat"
	"github.com/toolgate/toolgate/llm"
	"github.com/toolgate/toolgate/toolgatetest"
)

func TestSelection(t *testing.T) {
	lastUntilFour := func(_ context.Context, history []chat.Message, candidates []string) (string, error) {
		if len(history) == 4 {
			return "", nil
		}
		return candidates[len(candidates)-1], nil
	}
	for name, c := range map[string]struct {
		group chat.Group
		human []string
		end   chat.End
		want  string
	}{
		"round robin, ten messages": {chat.Group{Selection: chat.RoundRobin}, nil, chat.MaxTurns, "a b c a b c a b c a"},
		"a function":                {chat.Group{Select: lastUntilFour}, nil, chat.NoSpeaker, "a a a a"},
		"no repeats":                {chat.Group{Select: lastUntilFour, NoRepeat: true}, nil, chat.NoSpeaker, "a c b a"},
		"transitions":               {chat.Group{Selection: chat.Manual, Transitions: map[string][]string{"a": {"c"}, "c": {"b"}}}, nil, chat.NoSpeaker, "a c b"},
		"manual":                    {chat.Group{Selection: chat.Manual}, []string{"c", "2", "", "x", "9", "y", "exit"}, chat.Exited, "a c b c a"},
		"termination":               {chat.Group{Selection: chat.RoundRobin, IsTermination: func(m chat.Message) bool { return m.From == "c" }}, nil, chat.Terminated, "a b c"},
	} {
		config := group(c.group, 0, parrot("a"), parrot("b"), parrot("c"))
		config.Human = answers(c.human...)
		if result := run(t, build(t, config), "hi"); speakers(result) != c.want || result.End != c.end {
			t.Errorf("%s: %s (%s)", name, speakers(result), result.End)
		}
	}
}

func TestRandomKeepsToTheRules(t *testing.T) {
	got := speakers(run(t, build(t, group(chat.Group{Selection: chat.Random, NoRepeat: true}, 90, parrot("a"), parrot("b"), parrot("c"))), "hi"))
	for pair, allowed := range map[string]bool{"a a": false, "b b": false, "c c": false, "a b": true, "a c": true} {
		if strings.Contains(got, pair) != allowed {
			t.Errorf("%q in %s", pair, got)
		}
	}
}

func TestAModelChoosesSpeakers(t *testing.T) {
	srv := toolgatetest.New(t, says("I pick **Critic**."), says("coder or critic"), says("nobody"), says("coders"), says("coder"), says("one"), says("coder"), says("two"))
	coder := thinker("coder", srv.Model())
	coder.Description = "Writes code."
	result := run(t, build(t, group(chat.Group{}, 5, parrot("user"), coder, parrot("critic"))), "hi")
	expect(t, result, chat.MaxTurns, "user: hi | critic: I am critic | user: I am user | coder: one | coder: two")
	requests := srv.Requests()
	if !strings.Contains(requests[0].System.Text(), "coder: Writes code.") || !strings.HasPrefix(heard(requests[1]), "critic: I am critic\nWho") {
		t.Errorf("the manager was given %s", requests[1].Body)
	}
	if got := heard(requests[5]); !strings.HasSuffix(got, "user: hi\ncritic: I am critic\nuser: I am user\n") {
		t.Errorf("the coder heard %q", got)
	}
	if last := requests[7].Messages[len(requests[7].Messages)-1]; last.Role != llm.User {
		t.Errorf("speaking twice running ends on a turn of the %s", last.Role)
	}
}

func TestCallsGoToTheirExecutorAndOthersHearOfThem(t *testing.T) {
	var paid, ran []string
	srv := toolgatetest.New(t, calls("pay", "{\"to\":\"\\n```sh\\nls\\n```\"}"), says("seen"), says("fine"), says("TERMINATE"))
	config := group(chat.Group{Selection: chat.RoundRobin}, 0, chat.Agent{Name: "user"}, thinker("payer", srv.Model(), payTool(&paid)),
		thinker("auditor", srv.Model()), chat.UserProxy("bank", chat.Never, "pay"), chat.Agent{Name: "shell", Code: fakeCode(&ran)})
	result := run(t, build(t, config), "hi")
	if got := speakers(result); got != "user payer bank payer auditor" || len(paid) != 1 || len(ran) > 0 {
		t.Errorf("%s spoke; paid %q, ran %q", got, paid, ran)
	}
	if got := heard(srv.Requests()[2]); !strings.Contains(got, "payer: [call pay]") || !strings.Contains(got, "bank: [result of pay] paid") {
		t.Errorf("the auditor heard %q", got)
	}
}

func TestCodeRunsOnceThoughOthersSpeakInBetween(t *testing.T) {
	var ran []string
	config := group(chat.Group{Selection: chat.RoundRobin}, 9, chat.Agent{Name: "user"}, parrot("critic"),
		chat.Agent{Name: "one", Code: fakeCode(&ran)}, chat.Agent{Name: "two", Code: fakeCode(&ran)})
	if run(t, build(t, config), fenced("x")); !slices.Equal(ran, []string{"x"}) {
		t.Errorf("ran %q", ran)
	}
}

func crowd(t testing.TB, size, turns int) *chat.Chat {
	agents := make([]chat.Agent, size)
	for i := range agents {
		agents[i] = thinker(fmt.Sprint("agent", i), ownModel{})
	}
	return build(t, group(chat.Group{Selection: chat.RoundRobin}, turns, agents...))
}

func TestAGroupGrowsWithItsTranscripts(t *testing.T) {
	size := func(turns int) (bytes int) {
		c := crowd(t, 20, turns)
		records, err := c.Store().Journal().Read(t.Context(), run(t, c, "hi").Run, "", 0)
		if err != nil {
			t.Fatal(err)
		}
		for _, record := range records {
			data, _ := record.Encode()
			bytes += len(data)
		}
		return bytes
	}
	if short, long := size(200), size(800); long > short*9/2 {
		t.Errorf("four times the messages took %d bytes of journal, up from %d", long, short)
	}
}

func BenchmarkGroupOf20(b *testing.B) {
	for _, turns := range []int{100, 400, 1600} {
		b.Run(fmt.Sprint(turns), func(b *testing.B) {
			c := crowd(b, 20, turns)
			for b.Loop() {
				run(b, c, "hi")
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*turns), "ns/message")
		})
	}
}
