package redact_test

import (
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"html"
	"math/rand/v2"
	"net/url"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/toolgate/toolgate/internal/redact"
	"github.com/toolgate/toolgate/internal/testkit/testenv"
)

// printEncodings prints its argument as Python's standard library would write it, one way to a line.
const printEncodings = `
import base64, csv, html, io, json, re, shlex, sys
from urllib.parse import quote, quote_plus
from xml.sax.saxutils import escape
s = sys.argv[1]
b = s.encode()
row = io.StringIO()
csv.writer(row, quoting=csv.QUOTE_ALL).writerow([s])
for text in [
    quote(s), quote(s, safe=""), quote_plus(s), quote(quote(s)), re.sub("%..", lambda m: m[0].lower(), quote(s)),
    json.dumps(s), json.dumps(json.dumps(s)), json.dumps(quote(s)), quote(json.dumps(s)), repr(s), ascii(s), repr(b),
    html.escape(s), escape(s), html.escape(s).encode("ascii", "xmlcharrefreplace").decode(),
    shlex.quote(s), re.escape(s), row.getvalue().strip(), b.hex(), b.hex().upper(),
    *(base64.b64encode(user + b).decode() for user in (b"", b"a:", b"ab:", b"abc:")),
    base64.b64encode(b + b":").decode(), base64.urlsafe_b64encode(b"a:" + b).decode().rstrip("="),
    quote(base64.b64encode(b"a:" + b)), base64.b64encode(b"id:" + quote_plus(s).encode()).decode(),
]:
    print("<", text, ">")
`

func TestSecretsAreMaskedAsPythonEncodesThem(t *testing.T) {
	python := testenv.Program(t, "python3")
	for _, secret := range []string{"wJalr/K7+MDENG=bPx", `p@ss "wo'rd"&<é>?~\x`, "to%41ken\\n/😀>>>???"} {
		cmd := exec.Command(python, "-X", "utf8", "-c", printEncodings, secret)
		printed, err := cmd.Output()
		if err != nil {
			t.Fatal(err)
		}
		secrets := redact.Secrets(nil).With(secret)
		policy := redact.NewPolicy(secrets, nil)
		for line := range strings.Lines(string(printed)) {
			for _, got := range []string{secrets.Hide(line), policy.Text(line)} {
				if strings.Trim(strings.ReplaceAll(got, "%22", ""), "<> \r\n\"'\\b") != redact.Mask {
					t.Errorf("%q in %q became %q", secret, line, got)
				}
			}
		}
	}
}

func TestSecretsAreMaskedUnderLayersOfEscapes(t *testing.T) {
	inJSON := func(text string) string {
		quoted, _ := json.Marshal(text)
		return string(quoted[1 : len(quoted)-1])
	}
	inASCII := func(text string) string {
		quoted := strconv.QuoteToASCII(text)
		return quoted[1 : len(quoted)-1]
	}
	layers := rapid.SampledFrom([]func(string) string{url.PathEscape, html.EscapeString, inJSON, inASCII})
	rapid.Check(t, func(t *rapid.T) {
		secret := rapid.StringMatching(`k[a-z0-9/+=&<>"'é😀 ]{6,30}k`).Draw(t, "secret")
		text := rapid.SampledFrom([]string{secret, hex.EncodeToString([]byte(secret)), base64.StdEncoding.EncodeToString([]byte("ann:" + secret))}).Draw(t, "text")
		for _, layer := range rapid.SliceOfN(layers, 0, 3).Draw(t, "layers") {
			text = layer(text)
		}
		got := redact.Secrets(nil).With(secret).Hide(`%20\u00e9(` + text + ")&amp;(" + text + ")")
		if got != `%20\u00e9([redacted])&amp;([redacted])` {
			t.Fatalf("%s became %s", text, got)
		}
	})
}

func TestSecretsInOtherForms(t *testing.T) {
	const secret = "correct-horse-battery"
	basic := base64.StdEncoding.EncodeToString([]byte("ann:staple99"))
	secrets := redact.Secrets(nil).With(secret, "4821", basic, "horse-battery-charger")
	for text, want := range map[string]string{
		"the password staple99 is wrong":                "the password [redacted] is wrong",
		"correct-horse-battery-charger":                 "[redacted]",
		strings.Join(strings.Split(secret, ""), "\x00"): "[redacted]",
		`{"pin":4821,"n":1}`:                            `{"pin":"[redacted]","n":1}`,
		`{"log":"sent\nYW5uOjQ4MjE=\n"}`:                `{"log":"sent\n[redacted]\n"}`,
		"48\n21 and 100% of R&D; C:\\new":               "48\n21 and 100% of R&D; C:\\new",
	} {
		if got := secrets.Hide(text); got != want {
			t.Errorf("%q became %q, want %q", text, got, want)
		}
	}
	for before := range 120 {
		encoded := base64.StdEncoding.EncodeToString([]byte(strings.Repeat(".", before) + secret + strings.Repeat(".", 300)))
		wrapped := ""
		for line := range slices.Chunk([]byte(encoded), 76) {
			wrapped += string(line) + "\r\n"
		}
		if got := secrets.Hide(wrapped); !strings.Contains(got, redact.Mask) || len(got) < len(wrapped)-2*78 {
			t.Errorf("after %d bytes of a wrapped file: %s", before, got)
		}
	}
}

func TestAShortSecretLeavesAnImageWhole(t *testing.T) {
	image := make([]byte, 1<<16)
	rand.NewChaCha8([32]byte{}).Read(image)
	copy(image[1000:], "4821") // as happens by chance in a large one
	data := base64.StdEncoding.EncodeToString(image)
	if redact.Secrets(nil).With("4821").Hide(data) != data {
		t.Error("the image was changed")
	}
}

func BenchmarkHide(b *testing.B) {
	secrets := redact.Secrets(nil).With("sk_live_4eC39HqLyjWDarjtT1zdp7dc")
	for name, text := range map[string]string{"short": `{"total":80}`, "long": strings.Repeat(`{"id":17,"note":"Shipped.\nSee https://shop.example/a%20b"},`, 1000)} {
		b.Run(name, func(b *testing.B) {
			b.SetBytes(int64(len(text)))
			for b.Loop() {
				secrets.Hide(text)
			}
		})
	}
}
