package escape_test

import (
	"testing"

	"github.com/toolgate/toolgate/internal/escape"
)

func TestText(t *testing.T) {
	for text, want := range map[string]string{
		"plain é\tand\r\nmore": "plain é\tand\nmore",
		"\x1b[2J\r\u009b":      `\u001b[2J\u000d\u009b`,
		"a\u202eb\U000e0041":   `a\u202eb\udb40\udc41`,
		"\x9b":                 "\ufffd",
	} {
		if got := escape.Text(text); got != want {
			t.Errorf("%q became %q, want %q", text, got, want)
		}
	}
}

func TestExactShowsWhatNobodySees(t *testing.T) {
	const text, want = "é\nal\u200bi\u200dc\ufe0fe\u00a0\u3164", "é\n" + `al\u200bi\u200dc\ufe0fe\u00a0\u3164`
	if got := escape.Exact(text); got != want {
		t.Errorf("got %q", got)
	}
}

func TestExactLeavesEmojiWhole(t *testing.T) {
	const emoji = "\u2764\ufe0f \U0001f469\U0001f3fd\u200d\U0001f4bb \u2764\ufe0f"
	if got := escape.Exact(emoji + "\ufe0f\u200d"); got != emoji+`\ufe0f\u200d` {
		t.Errorf("got %q", got)
	}
}

func TestCell(t *testing.T) {
	for text, want := range map[string]string{"=1+1": "'=1+1", " @x": "' @x", "＝1": "'＝1", "a=b": "a=b", "": ""} {
		if got := escape.Cell(text); got != want {
			t.Errorf("%q became %q, want %q", text, got, want)
		}
	}
}
