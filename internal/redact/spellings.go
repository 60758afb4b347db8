package redact

import (
	"encoding/base64"
	"encoding/hex"
	"net/url"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
)

const (
	// shortestEncoded is the shortest secret whose encodings can be told from ordinary text.
	shortestEncoded = 4
	// unmistakable is the length at which encoded text does not occur by chance, even in an image.
	unmistakable = 10
	// maxPadding is how much base64 on either side of a secret is masked with it, such as the user
	// name of a Basic credential. More than that is a document, which keeps its other content.
	maxPadding = 128
)

// spellings are the texts that give some secrets away.
type spellings struct {
	literal []string
	base64  []string // the characters that depend on the secret alone, whatever was encoded around it
}

func spellingsOf(secrets Secrets) (s spellings) {
	for _, secret := range secrets {
		s.add(secret)
		for _, part := range basicCredential(secret) {
			s.add(part)
		}
	}
	s.literal, s.base64 = distinct(s.literal), distinct(s.base64)
	return s
}

func (s *spellings) add(secret string) {
	s.literal = append(s.literal, quotedForms(secret)...)
	if len(secret) < shortestEncoded {
		return
	}
	// OAuth percent-encodes a secret before base64, and a JWT or a cookie holds it as JSON.
	inJSON, _ := jsontext.AppendQuote(nil, secret) // invalid UTF-8 is replaced, as other encoders do
	for _, form := range distinct([]string{secret, latin1(secret), url.QueryEscape(secret), string(inJSON[1 : len(inJSON)-1])}) {
		s.base64 = append(s.base64, base64Forms(form)...)
	}
	inHex := hex.EncodeToString([]byte(secret))
	s.literal = append(s.literal, inHex, strings.ToUpper(inHex))
}

// quotedForms returns a value, and what may be left of it once the text around it is unescaped.
func quotedForms(value string) []string {
	forms := distinct([]string{
		value,
		latin1(value),                           // Python writes é as \xe9
		strings.ReplaceAll(value, " ", "+"),     // a form
		strings.ReplaceAll(value, `"`, `""`),    // CSV
		strings.ReplaceAll(value, `'`, `''`),    // SQL and YAML
		strings.ReplaceAll(value, `'`, `'\''`),  // shells
		strings.ReplaceAll(value, `'`, `'"'"'`), // Python's shlex
	})
	// A value that itself holds something like an escape loses it along with the text's own.
	for _, form := range forms {
		for range maxEscapeDepth {
			plainer := unescape(form)
			if plainer == form || len(plainer) < shortestEncoded {
				break
			}
			forms, form = append(forms, plainer), plainer
		}
	}
	return forms
}

// base64Forms returns how a value reads within longer base64, in both alphabets. Three bytes make
// four characters, so that depends on whether 0, 1 or 2 bytes of its first group come before it.
func base64Forms(value string) (forms []string) {
	for before := range 3 {
		data := append(make([]byte, before), value...)
		first, end := (8*before+5)/6, 8*len(data)/6
		forms = append(forms, base64.RawStdEncoding.EncodeToString(data)[first:end], base64.RawURLEncoding.EncodeToString(data)[first:end])
	}
	return forms
}

// basicCredential returns the secret parts of a value that is the base64 of "user:password".
func basicCredential(value string) []string {
	decoded, err := base64.StdEncoding.DecodeString(value)
	pair := string(decoded)
	user, password, isPair := strings.Cut(pair, ":")
	if err != nil || !isPair || !utf8.ValidString(pair) || strings.ContainsFunc(pair, unicode.IsControl) {
		return nil
	}
	switch {
	case len(password) >= shortestEncoded:
		return []string{pair, password}
	case len(user) >= shortestEncoded: // many services take a key as the user, with no real password
		return []string{user}
	}
	return nil
}

// latin1 returns a value in ISO 8859-1, or as it is if it has no such form.
func latin1(value string) string {
	encoded := make([]byte, 0, len(value))
	for _, r := range value {
		if r > unicode.MaxLatin1 {
			return value
		}
		encoded = append(encoded, byte(r))
	}
	return string(encoded)
}

func distinct(values []string) []string {
	slices.Sort(values)
	return slices.Compact(values)
}

func (s spellings) hide(text string) string {
	if len(s.literal) == 0 {
		return text
	}
	return maskFound(text, s.find)
}

func (s spellings) find(text string) (found []span) {
	for _, spelling := range s.literal {
		found = append(found, occurrences(text, spelling)...)
	}
	for _, spelling := range s.base64 {
		for _, at := range occurrences(text, spelling) {
			whole, isShort := base64Around(text, at)
			if isShort {
				found = append(found, whole)
			} else if len(spelling) >= unmistakable {
				found = append(found, at)
			}
		}
	}
	return found
}

func occurrences(text, part string) (found []span) {
	for from := 0; ; {
		i := strings.Index(text[from:], part)
		if i < 0 {
			return found
		}
		found = append(found, span{from + i, from + i + len(part)})
		from += i + len(part)
	}
}

// base64Around widens a span to the base64 that it is part of, if that adds little.
func base64Around(text string, at span) (whole span, isShort bool) {
	before := text[max(at.start-maxPadding, 0):at.start]
	after := text[at.end:min(at.end+maxPadding, len(text))]
	leading := len(before) - len(strings.TrimRightFunc(before, isBase64))
	trailing := len(after) - len(strings.TrimLeft(strings.TrimLeftFunc(after, isBase64), "="))
	return span{at.start - leading, at.end + trailing}, leading < maxPadding && trailing < maxPadding
}

func isBase64(r rune) bool {
	return r < utf8.RuneSelf && isWord(r) || r == '+' || r == '/' || r == '-' || r == '_'
}
