package schema

import (
	"encoding/base64"
	"encoding/json"
	"net"
	"net/netip"
	"regexp"
	"strings"
	"sync"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

// A format is what the format keyword of one subschema demands.
type format struct {
	name    string
	accepts func(text string) bool // nil for "regex", whose work counts as that of patterns
}

// formatOf returns nil if n names no format that is known.
func formatOf(n *node) *format {
	name := n.source.get("format").text()
	// Zod names the nearest standard format, and states in a pattern which forms it takes.
	hasWholePattern := n.Pattern != nil && strings.HasPrefix(n.Pattern.String(), "^") && strings.HasSuffix(n.Pattern.String(), "$")
	switch {
	case name == "regex":
		return &format{name: name}
	case n.Format != nil && hasWholePattern && widerFormats[name] != nil:
		return &format{name, either(standardFormat(n.Format), widerFormats[name])}
	case n.Format != nil:
		return &format{name, standardFormat(n.Format)}
	case otherFormats[name] != nil && !hasWholePattern:
		return &format{name, otherFormats[name]}
	}
	return nil
}

// standardFormat adds the checks that the library's lack.
func standardFormat(f *jsonschema.Format) func(string) bool {
	isValid := func(text string) bool { return f.Validate(text) == nil }
	switch f.Name {
	case "email":
		return func(text string) bool { return isValid(text) && text[0] != '@' }
	case "ipv4":
		return func(text string) bool { return isValid(text) && !strings.ContainsAny(text, "+-") }
	case "time":
		return func(text string) bool { return isValid(text) && hasUnsignedParts(text) }
	case "date-time":
		return func(text string) bool { return isValid(text) && hasUnsignedParts(text[len("2027-01-31T"):]) }
	}
	return isValid
}

// hasUnsignedParts reports whether the only sign in a time is the one that starts its offset.
func hasUnsignedParts(clock string) bool {
	return !strings.ContainsAny(clock[:len("09:30:00")], "+-") && !strings.ContainsAny(clock[len(clock)-len("01:00"):], "+-")
}

func either(a, b func(string) bool) func(string) bool {
	return func(text string) bool { return a(text) || b(text) }
}

// widerFormats hold the forms that ISO 8601 and RFC 6531 add to a standard format.
var widerFormats = map[string]func(string) bool{
	"time":      isISOTime,
	"date-time": isISODateTime,
	"duration":  shortMatch(`^P(\d+Y)?(\d+M)?(\d+D)?T(\d+H)?(\d+M)?\d+[.,]\d+S$`),
	"email":     isInternationalEmail,
}

// otherFormats are the standard ones that the library lacks, and those that Pydantic and Zod
// name without a pattern.
var otherFormats = map[string]func(string) bool{
	"idn-email":       isInternationalEmail,
	"idn-hostname":    func(text string) bool { return isHostname(asASCII(text)) },
	"name-email":      isNamedEmail,
	"uuid1":           isUUID("1"),
	"uuid3":           isUUID("3"),
	"uuid4":           isUUID("4"),
	"uuid5":           isUUID("5"),
	"uuid6":           isUUID("6"),
	"uuid7":           isUUID("7"),
	"uuid8":           isUUID("8"),
	"ipvanyaddress":   isAddress,
	"ipv4interface":   isInterface(netip.Addr.Is4),
	"ipv6interface":   isInterface(netip.Addr.Is6),
	"ipvanyinterface": isInterface(netip.Addr.IsValid),
	"ipv4network":     isNetwork(netip.Addr.Is4),
	"ipv6network":     isNetwork(netip.Addr.Is6),
	"ipvanynetwork":   isNetwork(netip.Addr.IsValid),
	"multi-host-uri":  hasScheme,
	"fraction":        shortMatch(`^\s*[+-]?(\d[\d_]*\s*/\s*0*[1-9][\d_]*|(\d[\d_]*\.?[\d_]*|\.\d[\d_]*)([eE][+-]?\d+)?)\s*$`),
	"base64":          isBase64(base64.RawStdEncoding),
	"base64url":       isBase64(base64.RawURLEncoding),
	"json-string":     func(text string) bool { return json.Valid([]byte(text)) },
	"jwt":             isJWT,
}

// shortMatch returns a test for a form that is never long. The expression is compiled when it is first used.
func shortMatch(expression string) func(string) bool {
	compiled := sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(expression) })
	return func(text string) bool { return len(text) <= maxNumberLength && compiled().MatchString(text) }
}

var (
	isISOTime  = shortMatch(`^([01]\d|2[0-3]):[0-5]\d(:[0-5]\d([.,]\d+)?)?([Zz]|[+-]([01]\d|2[0-3])(:?[0-5]\d)?)?$`)
	isHostname = shortMatch(`^(?i)([a-z\d]([a-z\d-]{0,61}[a-z\d])?(\.|$))+$`)
	isMailbox  = shortMatch("^[\\w!#$%&'*+/=?^`{|}~-]+(\\.[\\w!#$%&'*+/=?^`{|}~-]+)*$")
	isScheme   = shortMatch(`^[a-zA-Z][a-zA-Z\d+.-]*$`)
)

func isISODateTime(text string) bool {
	date, clock, _ := strings.Cut(text, "T")
	_, err := time.Parse(time.DateOnly, date)
	return err == nil && isISOTime(clock)
}

// asASCII puts a letter in place of each visible character beyond ASCII.
func asASCII(text string) string {
	return strings.Map(func(r rune) rune {
		if r >= utf8.RuneSelf && unicode.IsPrint(r) {
			return 'x'
		}
		return r
	}, text)
}

func isInternationalEmail(text string) bool {
	mailbox, host, _ := strings.Cut(asASCII(text), "@")
	return isMailbox(mailbox) && isHostname(host)
}

// isNamedEmail accepts an address alone, or after a name as in "Ann <ann@example.com>".
func isNamedEmail(text string) bool {
	address, isBracketed := strings.CutSuffix(strings.TrimSpace(text), ">")
	start := strings.LastIndexByte(address, '<')
	return isBracketed == (start >= 0) && isInternationalEmail(address[start+1:])
}

func isUUID(version string) func(string) bool {
	return shortMatch(`^(?i)[\da-f]{8}-?[\da-f]{4}-?` + version + `[\da-f]{3}-?[89ab][\da-f]{3}-?[\da-f]{12}$`)
}

func isAddress(text string) bool {
	_, err := netip.ParseAddr(text)
	return err == nil
}

// parseInterface reads an address with an optional prefix length or IPv4 netmask. The result is
// not valid if the text is anything else.
func parseInterface(text string) netip.Prefix {
	host, suffix, hasSuffix := strings.Cut(text, "/")
	address, _ := netip.ParseAddr(host)
	if !hasSuffix {
		return netip.PrefixFrom(address, address.BitLen())
	}
	if mask, err := netip.ParseAddr(suffix); err == nil && mask.Is4() && address.Is4() {
		if ones, bits := net.IPMask(mask.AsSlice()).Size(); bits > 0 {
			return netip.PrefixFrom(address, ones)
		}
	}
	prefix, _ := netip.ParsePrefix(text)
	return prefix
}

func isInterface(isFamily func(netip.Addr) bool) func(string) bool {
	return func(text string) bool { return isFamily(parseInterface(text).Addr()) }
}

func isNetwork(isFamily func(netip.Addr) bool) func(string) bool {
	return func(text string) bool {
		prefix := parseInterface(text)
		return isFamily(prefix.Addr()) && prefix == prefix.Masked()
	}
}

func hasScheme(text string) bool {
	scheme, _, found := strings.Cut(text, "://")
	return found && isScheme(scheme)
}

// isBase64 takes the padding as optional.
func isBase64(encoding *base64.Encoding) func(string) bool {
	return func(text string) bool {
		_, err := encoding.DecodeString(strings.TrimRight(text, "=\r\n"))
		return err == nil
	}
}

func isJWT(text string) bool {
	encoded, _, _ := strings.Cut(text, ".")
	header, err := base64.RawURLEncoding.DecodeString(strings.TrimRight(encoded, "="))
	return err == nil && strings.Count(text, ".") == 2 && json.Valid(header)
}
