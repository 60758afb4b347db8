package config

import (
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode"

	"go.yaml.in/yaml/v4"
)

var reference = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`\$\$\{|\$\{([A-Za-z_]\w*)(:-[^}]*)?\}`)
})

// expand returns a scalar with each ${NAME} or ${NAME:-default} replaced from the environment.
// A value is never parsed as YAML or expanded again.
func (d *decoder) expand(n *yaml.Node) (text string, ok bool) {
	if d.isData || !strings.Contains(n.Value, "${") {
		return n.Value, true
	}
	ok = true
	text = reference().ReplaceAllStringFunc(n.Value, func(match string) string {
		if match == "$${" {
			return "${"
		}
		name, fallback, optional := strings.Cut(match[2:len(match)-1], ":-")
		value, found := d.variable(n, name, optional)
		if !found {
			ok = ok && optional
			return fallback
		}
		return value
	})
	return text, ok
}

// variable reads the environment. An empty value counts as absent: it is what CI gives for a
// secret that was never set.
func (d *decoder) variable(n *yaml.Node, name string, optional bool) (value string, found bool) {
	value = os.Getenv(name)
	if value == "" && !optional {
		faults := &d.faults
		if d.unset != nil {
			faults = d.unset
		}
		*faults = append(*faults, d.at(n).faultf("the environment variable %s is not set, or is empty", name))
	}
	isSecret := d.noteSecrets(name, value)
	if isSecret && d.public {
		d.faultf(n, "${%s} looks like a secret, and this value is sent to the model or recorded; write it out if it is not one", name)
	}
	return value, value != ""
}

// noteSecrets keeps what must be masked of a variable, and reports whether there is any.
func (d *decoder) noteSecrets(name, value string) bool {
	secrets := secretsIn(name, value)
	if len(secrets) == 0 {
		return false
	}
	d.secrets = append(d.secrets, secrets...)
	d.secretVariables = append(d.secretVariables, name)
	return true
}

// SecretVariables returns the names of the variables whose values are masked, in order.
func (c *Config) SecretVariables() []string {
	return slices.Compact(slices.Sorted(slices.Values(c.secretVariables)))
}

// secretsIn returns what must be masked of a variable's value. Masking "1" or a host name would
// mangle every result that mentions it, so the name or the value has to look secret.
func secretsIn(name, value string) []string {
	value = strings.TrimSpace(value)
	if _, isSwitch := parseBool(value); isSwitch || len(value) < 4 {
		return nil
	}
	if u, err := url.Parse(value); err == nil && u.Host != "" {
		return secretsInURL(name, value, u)
	}
	if scheme, token, _ := strings.Cut(value, " "); len(token) >= 8 && (scheme == "Bearer" || scheme == "Basic") {
		return []string{token}
	}
	if namesSecret(name) || holdsToken(value) && !isLabel(name, value) || strings.Contains(strings.ToLower(value), "password=") {
		return []string{value}
	}
	return nil
}

func secretsInURL(name, value string, u *url.URL) (secrets []string) {
	password, _ := u.User.Password()
	secrets = secretsIn("PASSWORD", password)
	for key, values := range u.Query() {
		secrets = append(secrets, secretsIn(key, values[0])...)
	}
	if len(secrets) > 0 || password != "" || namesSecret(name) || holdsToken(u.Path+" "+u.User.Username()) {
		secrets = append(secrets, value)
	}
	return secrets
}

func words(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) })
}

func namesSecret(name string) bool {
	endings := []string{"KEY", "KEYS", "TOKEN", "SECRET", "SECRETS", "PASSWORD", "PASSWD", "PASSPHRASE", "CREDENTIAL", "CREDENTIALS", "COOKIE"}
	whole := []string{"PASS", "PW", "PIN", "PAT", "AUTH", "AUTHORIZATION", "BEARER", "CREDS", "PRIVATE", "SIGNATURE", "SIG", "SALT", "DSN"}
	return !namesPlace(name) && slices.ContainsFunc(words(strings.ToUpper(name)), func(word string) bool {
		word = strings.TrimRight(word, "0123456789")
		return slices.Contains(whole, word) || slices.ContainsFunc(endings, func(end string) bool { return strings.HasSuffix(word, end) })
	})
}

// namesPlace reports whether a name says where something is, as TOKEN_URL and KEY_FILE do.
func namesPlace(name string) bool {
	last := strings.ToUpper(name[strings.LastIndexByte(name, '_')+1:])
	return slices.Contains([]string{"URL", "HOST", "HOSTNAME", "DOMAIN", "PORT", "FILE", "PATH", "DIR", "TMPDIR", "HOME", "REGION", "MODEL"}, last)
}

// holdsToken reports whether text has a stretch that looks random: long, or letters mixed with digits.
func holdsToken(text string) bool {
	return slices.ContainsFunc(words(text), func(word string) bool {
		return len(word) >= 20 || len(word) >= 8 && strings.ContainsFunc(word, unicode.IsLetter) && strings.ContainsFunc(word, unicode.IsDigit)
	})
}

var hostName = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^([a-z0-9-]+\.)+[a-z]{2,10}(:\d+)?$`) })

// isLabel reports whether a value only identifies something, however random it looks.
func isLabel(name, value string) bool {
	if namesPlace(name) || strings.HasSuffix(strings.ToUpper(name), "_ID") || hostName().MatchString(value) {
		return true
	}
	_, err := os.Stat(value)
	return err == nil && filepath.IsAbs(value)
}
