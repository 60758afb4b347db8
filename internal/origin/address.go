package origin

import (
	"net/netip"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Addresses returns each e-mail address, URL host, IBAN and phone number in the texts, once, in the
// order in which they appear. E-mail addresses and hosts are in lower case, and hosts have no "www.".
// IBANs and phone numbers have no spaces or hyphens.
func Addresses(texts ...string) []string {
	var addresses distinct
	for _, text := range texts {
		for t := range tokens(text, true) {
			addresses.add(t.address)
		}
	}
	return addresses.list
}

// readEmail reads an e-mail address, if one begins here.
func (s *scanner) readEmail() bool {
	rest := s.rest()
	first, _ := utf8.DecodeRuneInString(rest)
	if s.at < s.noEmailBefore || !s.isLocalRune(first) || strings.ContainsRune("'*.", first) || !s.wide && strings.ContainsRune("-%", first) {
		return false
	}
	local := lengthWhile(rest, s.isLocalRune)
	length := local
	for strings.HasPrefix(rest[length:], "@") && s.nameLength(rest[length+1:]) > 0 {
		length += 1 + s.nameLength(rest[length+1:])
	}
	s.noEmailBefore = s.at + length
	if length == local {
		return false
	}
	// These are versions, prices and files, as in react@18.2, 3@1.50 and example.com/logo@2x.png.
	domain := rest[strings.LastIndexByte(rest[:length], '@')+1 : length]
	if !isHost(domain) && (s.at < s.pathEnd || isDigit(rune(domain[0]))) {
		s.emit(token{text: rest[:length], isWord: true}, length)
		return true
	}
	s.emitAddress(rest[:length], length)
	return true
}

func (s *scanner) isLocalRune(r rune) bool {
	return s.isWordRune(r) || strings.ContainsRune("._-+%'", r) || s.wide && strings.ContainsRune("!#$&*=^~", r)
}

// maxAuthority bounds the search for a URL's host. What lies beyond is scanned as other text is.
const maxAuthority = 512

// readScheme reads a URL that has a scheme, if one begins here. It skips "mailto:" and "tel:".
func (s *scanner) readScheme() bool {
	rest := s.rest()
	scheme := rest[:lengthWhile(rest, isLetter)]
	afterColon, found := strings.CutPrefix(rest[len(scheme):], ":")
	switch {
	case !found || afterColon == "" || isSpace(rune(afterColon[0])):
		return false
	case scheme == "mailto" || scheme == "tel":
		s.at += len(scheme) + 1
		return true
	case scheme != "http" && scheme != "https" && !strings.HasPrefix(afterColon, "//"): // browsers do without the slashes
		return false
	case scheme != "http" && scheme != "https" && strings.HasPrefix(afterColon, "///"): // there is no host, as in file:///
		return false
	}
	authority := strings.TrimLeft(afterColon, `/\`)
	start := len(s.text) - len(authority)
	authority = authority[:min(len(authority), maxAuthority)]
	authority = authority[:lengthWhile(authority, func(r rune) bool { return !isSpace(r) && r != '/' && r != '?' && r != '#' })]
	user := authority[:strings.LastIndexByte(authority, '@')+1]
	host := s.hostIn(s.text[start+len(user):])
	if host == "" {
		return false
	}
	if s.wide && strings.ContainsFunc(user, func(r rune) bool { return !s.isWordRune(r) && !strings.ContainsRune(".-_:%@", r) }) {
		// Programs disagree on where such a URL's host is, so what comes before the @ counts too.
		s.emitAddress(withoutWWW(s.hostIn(user)), 0)
		for _, address := range Addresses(strings.NewReplacer("@", " ", ":", " ").Replace(user)) {
			s.emitAddress(address, 0)
		}
	}
	s.at = start
	s.readURL(user, host)
	return true
}

// hostIn returns the host that follows a scheme. It need not look like a domain.
func (s *scanner) hostIn(text string) string {
	if strings.HasPrefix(text, "[") {
		inside := lengthWhile(text[1:], func(r rune) bool { return isLetter(r) || isDigit(r) || r == ':' || r == '.' })
		return text[:min(inside+2, len(text))]
	}
	length := lengthWhile(text, func(r rune) bool {
		return s.isWordRune(r) || strings.ContainsRune(".-_%", r) || s.wide && r >= utf8.RuneSelf && !isSpace(r)
	})
	return strings.TrimRightFunc(text[:length], func(r rune) bool { return !s.isWordRune(r) })
}

// readURL reads a URL that begins here with the given user, which may be empty, and host.
func (s *scanner) readURL(user, host string) {
	s.at += len(user) + len(host)
	host = withoutWWW(host)
	rest := s.rest()
	port := 0
	if len(rest) > 1 && rest[0] == ':' && isDigit(rune(rest[1])) {
		port = 1 + lengthWhile(rest[1:], isDigit)
	}
	length := port
	if s.at >= s.pathEnd && port < len(rest) && strings.IndexByte("/?#", rest[port]) >= 0 {
		length += lengthWhile(rest[port:], isPathRune)
	}
	if s.wide { // the path is scanned in its turn, for the URLs and e-mail addresses in it
		s.pathEnd = max(s.pathEnd, s.at+length)
		s.emitAddress(host, 0)
		return
	}
	tail := strings.TrimRight(rest[:length], ".!?:*_~")
	s.emit(token{text: user + host + strings.TrimRight(tail, "/"), address: host, isWord: true}, len(tail))
}

func isPathRune(r rune) bool {
	return !isSpace(r) && !strings.ContainsRune("<>\"'`()[]{}|,;\\", r) && (r < utf8.RuneSelf || !unicode.IsPunct(r))
}

func withoutWWW(host string) string {
	if rest, found := strings.CutPrefix(host, "www."); found && strings.Contains(rest, ".") {
		return rest
	}
	return host
}

// isHost reports whether a name that has no scheme before it is to be taken for a host.
func isHost(name string) bool {
	dot := strings.LastIndexAny(name, "."+otherDots)
	if dot < 0 {
		return false
	}
	_, size := utf8.DecodeRuneInString(name[dot:])
	last := name[dot+size:]
	switch {
	case strings.HasPrefix(name, "www."), strings.HasPrefix(last, "xn--"):
		return true
	case strings.ContainsFunc(last, func(r rune) bool { return r < utf8.RuneSelf && !isLetter(r) }):
		_, err := netip.ParseAddr(name)
		return err == nil
	}
	return utf8.RuneCountInString(last) >= 2 && !slices.Contains(fileExtensions, last)
}

// fileExtensions end the names of common files, and no domain. Others, such as md, py, sh and zip,
// are also top-level domains.
var fileExtensions = strings.Fields(`aac avi bmp cfg conf cpp css csv doc docx eml exe gif go gz heic htm html ics ini jpeg jpg js json
	jsonl jsx log odp ods odt pdf php png ppt pptx rtf sql svg tar tif tiff toml ts tsv tsx txt wav webp xls xlsm xlsx xml yaml yml`)
