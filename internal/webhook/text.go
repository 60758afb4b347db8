package webhook

import (
	"bytes"
	"encoding/json"
	"regexp"
	"strings"
	"sync"
	"unicode"

	"github.com/toolgate/toolgate/internal/escape"
	"github.com/toolgate/toolgate/store"
)

// chatText returns the payload as a message for people. What others wrote passes through [literal].
func (p *payload) chatText() string {
	d := &p.Data
	lines := []string{p.headline()}
	add := func(label, text string) {
		if text != "" {
			lines = append(lines, label+": "+literal(text))
		}
	}
	var input bytes.Buffer
	json.Indent(&input, d.Input, "", "") // for the spaces; with no input it writes nothing
	add("Input", input.String())
	add("Reason", d.Reason)
	if p.Type == store.CallRefused && len(d.Faults) > 0 {
		add("Rule", d.Faults[0].Rule)
		add("Fault", strings.TrimPrefix(d.Faults[0].Path+": "+d.Faults[0].Message, ": "))
	}
	if plainID().MatchString(d.Run) { // left as it is, so that it can be copied into a command
		lines = append(lines, "Run: `"+d.Run+"`")
	} else {
		add("Run", d.Run)
	}
	if p.Link != "" {
		lines = append(lines, p.Link)
	}
	return strings.Join(lines, "\n")
}

// plainID matches the usual ids of runs. That of a client's run has its key's name before a colon.
var plainID = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^([\w-]{1,100}:)?[\w-]{1,200}$`) })

func (p *payload) headline() string {
	d := &p.Data
	call := "A call"
	if d.Tool != "" {
		call += " to " + literal(d.Tool)
	}
	switch p.Type {
	case store.ApprovalPending:
		return call + " needs approval."
	case store.ApprovalDecided:
		return call + " was " + d.decision() + "."
	case store.CallRefused:
		return call + " was refused."
	case store.BudgetAlert:
		return "A budget is nearly spent."
	default:
		return "A budget has stopped a call."
	}
}

func (d *data) decision() string {
	var words string
	switch {
	case d.Approved == nil:
		words = "decided"
	case *d.Approved:
		words = "approved"
	default:
		words = "denied"
	}
	if d.By != "" {
		words += " by " + literal(d.By)
	}
	return words
}

// standIns replace the characters that would end a code span, or that some chat service acts on even inside one.
var standIns = strings.NewReplacer("`", "ˋ", "<", "‹", ">", "›", "&", "＆", "@", "＠", "](", "] (", "//", "⁄⁄")

// literal returns text as a code span on one line, in which no chat service finds a mention, a link
// or markup. The services share no way to escape, so characters are replaced by ones that look like them.
func literal(text string) string {
	const longest = 300
	oneLine := strings.Join(strings.Fields(text), " ")
	runes := []rune(standIns.Replace(escape.Exact(cut(oneLine, longest))))
	if len(runes) == 0 { // two backticks would pair with those of the next span
		return "` `"
	}
	for i, r := range runes {
		following := runes[i+1:]
		if len(following) == 0 || following[0] == ' ' {
			if r == '\\' { // it could escape the closing backtick
				runes[i] = '⧵'
			}
			continue
		}
		switch {
		case r == ':': // a scheme, or an emoji's name
			runes[i] = '∶'
		case strings.ContainsRune(".。．｡", r) && !isDecimalPoint(runes, i): // a host name
			runes[i] = '․'
		}
	}
	return "`" + string(runes) + "`"
}

// isDecimalPoint reports whether a dot stands between digits, in a number that has no other dot after it.
func isDecimalPoint(runes []rune, at int) bool {
	end := at + 1
	for end < len(runes) && unicode.IsDigit(runes[end]) {
		end++
	}
	return at > 0 && unicode.IsDigit(runes[at-1]) && end > at+1 && (end == len(runes) || runes[end] != '.' && !unicode.IsLetter(runes[end]))
}
