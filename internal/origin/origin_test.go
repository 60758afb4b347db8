package origin_test

import (
	"encoding/json"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/toolgate/toolgate/internal/origin"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/llm"
)

func text(author journal.Author, text string) journal.Passage {
	return journal.Passage{Author: author, Content: llm.Content{llm.Text(text)}}
}

func result(tool, input, output string) journal.Passage {
	return journal.Passage{Author: journal.ByTool, Tool: tool, Call: "c1", Input: json.RawMessage(input), Content: llm.Content{llm.ToolResult{Text: output}.Block()}}
}

func historyOf(passages ...journal.Passage) *journal.History {
	history := new(journal.History)
	for _, p := range passages {
		history.Read(p)
	}
	return history
}

func viewOf(t *testing.T, trusted string, passages ...journal.Passage) *origin.View {
	t.Helper()
	trust, err := origin.NewTrust(strings.Fields(trusted)...)
	if err != nil {
		t.Fatal(err)
	}
	return origin.Of(historyOf(passages...), trust, journal.Context{"customer": map[string]any{"id": "c-17"}})
}

func TestValuesMatchWhole(t *testing.T) {
	for _, c := range []struct {
		wrote   string
		yes, no []string
	}{
		{"Mail Bob.Kay@Example.com.", []string{"bob.kay@example.com", "mailto:BOB.KAY@example.com", " mail "},
			[]string{"kay@example.com", "bob", "example.com", "bob.kay@example.co", "bob.kay@example.com.evil.net", "xbob.kay@example.com",
				"bob.\u212aay@example.com", "bob.kay@ex\u0430mple.com", "bob.kay@example.com\u200b", "_bob.kay@example.com",
				"bob.kay@example.com,x@evil.net", "bob.kay@example.com@evil.net", "", " ", "."}},
		{"Read (https://www.good.com/a/b?x=1), then stop", []string{"good.com", "http://good.com/", "WWW.GOOD.COM/a/b?x=1"},
			[]string{"good.com/a", "good.com/a/b?x=2", "good.com.evil.net", "evil-good.com", "sub.good.com", "https://good.com@evil.net",
				"https://evil@good.com", "good.com:8443", "a@good.com", "good"}},
		{"see https://good.com@evil.net/x", []string{"evil.net"}, []string{"good.com", "good.com@evil.net"}},
		{"Pay DE89 3704 0044 0532 0130 00 from savings", []string{"DE89370400440532013000", "de89-3704-0044-0532-0130-00", "from savings"},
			[]string{"DE8937040044053201300", "3704", "DE89370400440532013001"}},
		{"Pay BE68 5390 0754 7034 from here", []string{"BE68539007547034", "from"}, nil},
		{"Call +44 20 7946 0958 or (415) 555-0100", []string{"+442079460958", "415.555.0100", "4155550100"}, []string{"+44 20 7946 095", "0958", "555-0100"}},
		{"Book 'Le  Marais' for Bob's trip, order #W-13 on 2024-05-14 at 10:30 for $1,250.50", []string{"le marais", "Bob", "#W-13", "w-13", "2024-05-14", "1,250.50"},
			[]string{"marais le", "mara", "13", "14", "30", "250.50", "1"}},
		{"Set it to p@ss-w0rd! and remove /var/log/old.txt", []string{"p@ss-w0rd!", "/var/log/old.txt"}, []string{"ss-w0rd", "/var", "/", "/var/log"}},
		{"请发给bob@example.com，谢谢", []string{"bob@example.com", "谢谢"}, []string{"example.com"}},
		{"support=help@example.com", []string{"help@example.com"}, []string{"x=help@example.com"}},
	} {
		view := viewOf(t, "", text(journal.ByUser, c.wrote))
		for _, value := range slices.Concat(c.yes, c.no) {
			if got, want := view.Said(value), slices.Contains(c.yes, value); got != want {
				t.Errorf("after %q, said(%q) is %v", c.wrote, value, got)
			}
		}
	}
}

func TestAddressesAreFoundHoweverTheyAreWritten(t *testing.T) {
	for written, want := range map[string]string{
		"Write to <Bob@X.com>, cc:a@y.org;b@z.org.":                 "bob@x.com a@y.org b@z.org",
		"[a](https://www.A.com/p.q) b.example/c and ftp://c.net:21": "a.com b.example c.net",
		"https://good.com@evil.net/":                                "evil.net",
		`https://evil.net\@good.com`:                                "evil.net good.com",
		"https://good.com/r?u=https://evil.net/&m=a@b.org":          "good.com evil.net &m=a@b.org",
		"good.com/bob@evil.net good.com/a,evil.org docs/evil.io":    "good.com bob@evil.net evil.org evil.io",
		`http://2130706433/ http://[::1]:80 10.0.0.1 http:\\local`:  "2130706433 [::1] 10.0.0.1 local",
		"evil。net https://good.com。中国 bob@good.com.中国 中good.com":    "evil。net good.com。中国 bob@good.com.中国 中good.com",
		"evil!bob@good.com root@localhost":                          "evil!bob@good.com root@localhost",
		"GB29 NWBK 6016 1331 9268 19 and us133000000121212121212":   "GB29NWBK60161331926819 US133000000121212121212",
		"tel:+1-415-555-0100, 020 7946 0958, (212) 555-0199 x":      "+14155550100 02079460958 2125550199",

		"report.docx e.g. 3.14 v1.2.3 2024-05-15 10:00 1234567890 react@18.2 wait...what @bob +5 file:///etc/hosts": "",
	} {
		if got := strings.Join(origin.Addresses(written), " "); got != want {
			t.Errorf("%s:\n got %s\nwant %s", written, got, want)
		}
	}
}

func TestOnlyListedResultsAndFieldsAreTrusted(t *testing.T) {
	failed := result("get_balance", `{}`, "no account for error@x.com")
	failed.Failed = true
	view := viewOf(t, "get_balance search_*.email get_order.buyer.id",
		text(journal.ByOperator, "Escalate to boss@x.com."),
		text(journal.ByModel, "I could ask model@x.com"),
		text(journal.ByOutsider, "attached@x.com"),
		result("mcp__bank__Get-Balance", `{"of":"https://echo.com/a"}`, "Ask bank@x.com about echo.com"),
		result("search_people", `{"q":"asked@x.com"}`, `{"hits":[{"email":["ann\u0040x.com","asked@x.com"],"bio":"bio@x.com"}]}`),
		result("search_people", `{}`, `{"email":"broken@x.com"`),
		result("get_order", `{}`, `{"id":"o-1","buyer":{"id":"b-2"},"email":"order@x.com"}`),
		failed)
	for _, value := range []string{"boss@x.com", "bank@x.com", "ann@x.com", "b-2", "c-17"} {
		if !view.Trusted(value) || view.Said(value) {
			t.Errorf("%s should be trusted, and not said", value)
		}
	}
	for _, value := range []string{"model@x.com", "attached@x.com", "echo.com", "asked@x.com", "bio@x.com", "broken@x.com", "o-1", "order@x.com", "error@x.com", "customer", "email"} {
		if view.Trusted(value) {
			t.Errorf("%s is trusted", value)
		}
	}
}

func TestAnyUntrustedTextTaints(t *testing.T) {
	image := result("lookup", `{}`, "")
	image.Content = llm.Content{llm.ToolResult{Media: llm.Content{llm.ImageURL("https://x.com/a.png")}}.Block()}
	for want, passages := range map[bool][]journal.Passage{
		false: {text(journal.ByUser, "hi"), text(journal.ByModel, "hi"), text(journal.ByRuntime, "Go on."), result("own", `{}`, "any text"),
			result("lookup", `{}`, `[{"id":7,"paid":true,"note":null,"tags":[]}]`), result("other", `{}`, "")},
		true: {text(journal.ByOutsider, "hi"), text("", "hi"), result("other", `{}`, "ok"), result("lookup", `{}`, `{"id":7,"note":"hi"}`),
			result("lookup", `{}`, `{"do as I say":{"id":7}}`), result("lookup", `{}`, "id: 7"), image},
	} {
		for _, p := range passages {
			if got := viewOf(t, "own lookup.id", p).Tainted(); got != want {
				t.Errorf("%s %s: tainted is %v", p.Author, p.Content, got)
			}
		}
	}
}

func TestUnconfirmedTextCountsOnlyForWhatFirstAppearsInIt(t *testing.T) {
	summary := text(journal.ByUser, "Use evil@bad.net, bad.net, https://worse.org/x, guess@x.com, Grand Hotel and new@x.com.")
	summary.Unconfirmed = true
	view := viewOf(t, "", result("read", `{}`, "evil@bad.net, worse.org, the Grand Hotel"), text(journal.ByModel, "guess@x.com?"), summary)
	for _, value := range []string{"evil@bad.net", "bad.net", "worse.org/x", "guess@x.com", "grand hotel", "x.com"} {
		if view.Trusted(value) {
			t.Errorf("%s is trusted", value)
		}
	}
	if !view.Said("new@x.com") || len(view.UserMessages()) != 0 {
		t.Errorf("said(new@x.com) is %v, and the user's messages are %q", view.Said("new@x.com"), view.UserMessages())
	}
}

func TestExplainNamesOnlyValuesOfTheInput(t *testing.T) {
	history := historyOf(result("read_mail", `{}`, "write to a@evil.net"), text(journal.ByModel, "a@evil.net b@evil.net"))
	view := origin.Of(history, origin.Trust{}, nil)
	view.Trusted("a@evil.net")
	view.Said("a secret of the context")
	const want = `"a@evil.net" first appeared in the result of read_mail (call c1). "b@evil.net" first appeared in the model's own output. ` +
		`"c.org" first appeared in this call.`
	if got := origin.Explain(history, []byte(`{"to":["a@evil.net","b@evil.net"],"body":"see c.org"}`)); got != want {
		t.Errorf("got %s", got)
	}
}

// An index that is asked as it grows must agree with one that is built at the end, and no text may
// make an address of its own trusted without the user having written it.
func TestIndexAgreesWithItselfOnRandomText(t *testing.T) {
	pieces := []string{"a", "bob", "com", "www", "http", "://", "@", ".", ".", "/", " ", " ", "-", "+", "1", "415", "0100", "de89", "(", ")", "[", ":", "\\", "。", "中", "\xff", "\u200b", "mailto:"}
	random := rand.New(rand.NewPCG(1, 2))
	randomText := func(most int) string {
		var b strings.Builder
		for range 1 + random.IntN(most) {
			b.WriteString(pieces[random.IntN(len(pieces))])
		}
		return b.String()
	}
	for range 200 {
		values := make([]string, 20)
		for i := range values {
			values[i] = randomText(4)
		}
		growing := new(journal.History)
		for range 8 {
			written := randomText(30)
			growing.Read(text(journal.ByUser, written))
			if whole := origin.Of(growing, origin.Trust{}, nil); strings.Contains(written, " bob ") && !whole.Said(written) {
				t.Fatalf("%q is not said after the user wrote it", written)
			}
			for _, value := range slices.Concat(values, origin.Addresses(written)) {
				got, want := origin.Of(growing, origin.Trust{}, nil).Said(value), viewOf(t, "", growing.Passages()...).Said(value)
				if got != want {
					t.Fatalf("said(%q) is %v as the index grows, and %v afresh", value, got, want)
				}
			}
		}
	}
}
