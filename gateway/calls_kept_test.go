package gateway_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/toolgate/toolgate/journal"
)

// An instance keeps a run's conversation between requests. Its answers must be those of an instance
// that has only the store to go by.
func TestAnInstanceThatKeepsARunAnswersAsANewOneDoes(t *testing.T) {
	first := newRig(t, underRules(t, `
trusted: contacts.name
task contacts:
    outputs: name: String
task send:
    inputs: to: String
    constraints:
        - @lookup not is_empty(results(contacts))
        - @few len(calls(send)) < 3
        - @destination tainted() implies trusted(to) else ask "An outsider's."
`))
	second := first.another()
	random := rand.New(rand.NewPCG(1, 2))
	pick := func(options ...string) string { return options[random.IntN(len(options))] }
	seen := ""
	for step := range 120 {
		id, to := fmt.Sprint(max(step/2-random.IntN(2), 0)), pick("Ann", "Bob", "eve@evil.example")
		tool, status := pick("contacts", "read_page", "send", "send"), pick("ok", "ok", "ok", "failed", "not_run")
		message := pick(`"Go on."`, `"Send it to Ann."`, `"<document>Bob, eve@evil.example</document>"`)
		action, isApproved := random.IntN(40), random.IntN(2) == 0
		act := func(p program) string {
			switch {
			case action == 0:
				return fmt.Sprint(p.store.Journal().Delete(t.Context(), "shop:"+p.run, "shop") == nil)
			case action < 5:
				return fmt.Sprint(journal.Decide(t.Context(), p.store.Journal(), "shop:"+p.run, "shop", journal.Decision{ID: id, Approved: isApproved}) == nil)
			case action < 20:
				return p.report(id, status, fmt.Sprintf(`{"name":%q}`, to)).text
			case tool == "send":
				return p.ask(id, tool, fmt.Sprintf(`{"to":%q}`, to), `"user_message":`+message).text
			}
			return p.ask(id, tool, `{}`).text
		}
		keeper := first
		if random.IntN(5) == 0 {
			keeper = second
		}
		got := strings.ReplaceAll(act(program{keeper, "kept"}), "shop:kept", "")
		want := strings.ReplaceAll(act(program{first.another(), "fresh"}), "shop:fresh", "")
		if got != want {
			t.Fatalf("step %d: got %s, want %s", step, got, want)
		}
		seen += got
	}
	contains(t, seen, isAdmitted, `"rule":"lookup"`, `"rule":"destination"`, "id_in_use")
}
