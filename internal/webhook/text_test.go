package webhook

import (
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"
)

// active matches what Slack, Mattermost, Teams, Google Chat or Discord would act on.
var active = regexp.MustCompile("[`<>&@\n\r\u202e\u2028]|\\]\\(|//|:[^ ]|[.。．｡]\\pL|\\d+\\.\\d+\\.\\d+\\.\\d+|\\\\$")

func TestLiteralIsInert(t *testing.T) {
	pieces := []string{"`", "```", "<!channel>", "<@U123>", "@here", "<https://evil.example|click>", "[a](", ")", "]", "(", "www", ".", "。", "com", "1", "10.0.0.1",
		"https:", "/", ":", "smile", "&lt;", "\n", "\r", " ", "\u202e", "\u2028", "\\", "*", "_", "\xff", strings.Repeat("x", 290)}
	random := rand.New(rand.NewPCG(1, 2))
	for range 20_000 {
		var text string
		for range random.IntN(7) {
			text += pieces[random.IntN(len(pieces))]
		}
		got := literal(text)
		inside, opened := strings.CutPrefix(got, "`")
		inside, closed := strings.CutSuffix(inside, "`")
		if !opened || !closed || inside == "" || active.MatchString(inside) {
			t.Fatalf("%q became %q", text, got)
		}
	}
}

func TestLiteralLeavesPlainTextAlone(t *testing.T) {
	const text = `{ "order_id": "A-17", "amount": 120.50 } Über $500 today.`
	if got := literal(text); got != "`"+text+"`" {
		t.Errorf("got %s", got)
	}
}
