package redact

import (
	"regexp"
	"slices"
	"strings"
	"sync"
)

// credentialFields are masked whether or not a config names them.
var credentialFields = []string{
	"password", "passwd", "passphrase", "secret", "client_secret", "secret_key", "private_key", "api_key", "x_api_key",
	"token", "access_token", "refresh_token", "auth_token", "authorization", "cookie", "set_cookie",
}

// keyShapes are the credentials that can be told by their form.
var keyShapes = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`\b(?:sk-[\w-]{20,}|[sr]k_(?:live|test)_\w{16,}|gh[pousr]_\w{30,}|github_pat_\w{30,}|xox[abprs]-[\w-]{20,}|` +
		`AKIA[A-Z0-9]{16}|Bearer [\w.~+/=-]{16,})|-----BEGIN [A-Z ]*PRIVATE KEY-----[^-]*(?:-----END [A-Z ]*-----)?`)
})

var urlPasswords = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(://[\w.%+-]*:)[^\s/?#@"]+@`) })

var keyOpenings = []string{"sk-", "k_live_", "k_test_", "ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_", "xox", "AKIA", "Bearer ", "PRIVATE KEY"}

// A Policy says what displays and exports must not show: secrets, anything shaped like a key, and
// the values of named fields. The zero value knows only the usual credentials.
type Policy struct {
	secrets spellings
	fields  []string // folded
	learned []string // sorted
}

// NewPolicy returns a policy that also masks the given values and fields. A field's name is
// matched whole and at any depth, ignoring letter case, hyphens and underscores.
func NewPolicy(secrets, fields []string) Policy {
	p := Policy{secrets: spellingsOf(Secrets(nil).With(secrets...))}
	for _, field := range fields {
		p.fields = append(p.fields, fold(field))
	}
	return p
}

var credentials = sync.OnceValue(func() Policy { return NewPolicy(nil, credentialFields) })

func fold(name string) string {
	return strings.Map(func(r rune) rune {
		if r == '_' || r == '-' || r == ' ' {
			return -1
		}
		return r
	}, strings.ToLower(name))
}

func (p Policy) names(field string) bool {
	field = fold(field)
	return slices.Contains(p.fields, field) || slices.Contains(credentials().fields, field)
}

// Text returns text with everything masked. Text that is JSON stays JSON.
func (p Policy) Text(text string) string {
	return scan{named: p.names, found: func(string) {}, plain: p.plain}.text(text, 0)
}

// Field is [Policy.Text] for the value of a field.
func (p Policy) Field(name, value string) string {
	if p.names(name) {
		return Mask
	}
	return p.Text(value)
}

// JSON is [Policy.Text] for an object or an array.
func (p Policy) JSON(data []byte) []byte {
	if len(data) == 0 {
		return data
	}
	return []byte(p.Text(string(data)))
}

// Request masks the input of a call that someone is asked to approve: only secrets, and the whole
// values of named members. The model writes the input, and under the other rules it could hide an
// amount by repeating it as a token, or the rest of a command by putting "token:" before it.
func (p Policy) Request(input []byte) (shown []byte, masked bool) {
	text := string(input)
	hidden, ok := scan{named: p.names, found: func(string) {}, plain: p.secrets.hide, membersOnly: true}.json(text, 0)
	if !ok {
		hidden = p.secrets.hide(text)
	}
	return []byte(hidden), hidden != text
}

func (p Policy) plain(text string) string {
	text = p.secrets.hide(text)
	if slices.ContainsFunc(keyOpenings, func(opening string) bool { return strings.Contains(text, opening) }) {
		text = keyShapes().ReplaceAllLiteralString(text, Mask)
	}
	if strings.Contains(text, "://") && strings.Contains(text, "@") {
		text = urlPasswords().ReplaceAllString(text, "${1}"+Mask+"@")
	}
	if len(p.learned) == 0 {
		return text
	}
	return maskFound(text, p.findLearned)
}
