package gateway_test

import (
	"fmt"
	"strings"
	"testing"

	tt "github.com/toolgate/toolgate/toolgatetest"
)

// A checksum spares the digest of a conversation that comes again as it was. The digests that were
// stored in that way must be the same as those of a conversation that is read whole.
func TestThinkingIsPutBackUpToTheFirstChangeOfMeaning(t *testing.T) {
	for edit, want := range map[string]int{"Turn 2": 4, `\u0054urn 2`: 4, "Turn two": 2} {
		c := newRig(t).chat(style{openAI: true})
		c.fields = map[string]string{"thinking": `{"type":"adaptive"}`}
		for n := range 4 {
			c.say(fmt.Sprint("Turn ", n)).delivers(tt.Thinking("my plan").Call("get_order", orderA)).answer(ownOrder)
		}
		for i, message := range c.messages {
			c.messages[i] = strings.Replace(message, "Turn 2", edit, 1)
		}
		c.api.Add(done)
		c.next()
		if got := strings.Count(string(c.last().Body), "my plan"); got != want {
			t.Errorf("with %q, %d turns have their thinking, and %d should", edit, got, want)
		}
	}
}
