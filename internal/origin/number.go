package origin

import (
	"regexp"
	"strings"
	"unicode/utf8"
)

var (
	// A phone number is known by its plus sign or by its grouping. Digits alone are more often an id.
	phoneNumber = regexp.MustCompile(`^(?:\+\d(?:[ .-]?\(\d{1,4}\)|[ .-]?\d)+` +
		`|(?:1[ .-])?(?:\(\d{3}\) ?|\d{3}[ .-])\d{3}[ .-]\d{4}` +
		`|0\d{1,4}(?:(?: \d{2,8}){1,4}|(?:-\d{2,8}){1,4}))`)
	groupedIBAN = regexp.MustCompile(`^[a-z]{2}\d\d(?: [a-z\d]{4}\b){2,7}(?: [a-z\d]{1,3}\b)?`)
)

// longestNumber is room for an IBAN in groups.
const longestNumber = 44

// readNumber reads a phone number, or an IBAN that is written in groups, if one begins here.
func (s *scanner) readNumber() bool {
	text := s.rest()
	text = text[:min(len(text), longestNumber)]
	switch {
	case s.at < s.pathEnd:
		return false
	case text[0] == '+' || text[0] == '(' || isDigit(rune(text[0])):
		return s.readPhone(phoneNumber.FindString(text))
	case beginsIBAN(text):
		return s.readGroupedIBAN(groupedIBAN.FindString(text))
	}
	return false
}

func (s *scanner) readPhone(written string) bool {
	number := strings.Map(func(r rune) rune {
		if r == '+' || isDigit(r) {
			return r
		}
		return -1
	}, written)
	shortest := 10
	if strings.HasPrefix(number, "+") {
		shortest = 8
	}
	if len(number) < shortest {
		return false
	}
	if s.nameLength(s.rest()[len(written)-1:]) > 1 { // it is the beginning of a longer word
		next, _ := utf8.DecodeRuneInString(s.rest()[len(written):])
		if s.wide && (number[0] == '+' || next == 'x') { // what follows may be an extension
			s.emitAddress(number, 0)
		}
		return false
	}
	s.emitAddress(number, len(written))
	return true
}

// readGroupedIBAN must leave out the short words that follow the IBAN. Its check digits say where it
// ends. If they are wrong, it ends with its last group that has a digit.
func (s *scanner) readGroupedIBAN(written string) bool {
	groups := strings.Fields(written)
	count := len(groups)
	for count > 0 && !hasIBANChecksum(strings.Join(groups[:count], "")) {
		count--
	}
	if count == 0 {
		count = len(groups)
		for count > 0 && !strings.ContainsFunc(groups[count-1], isDigit) {
			count--
		}
	}
	compact := strings.Join(groups[:count], "")
	if !isIBAN(compact) {
		return false
	}
	s.emitAddress(strings.ToUpper(compact), len(compact)+count-1)
	return true
}

func beginsIBAN(text string) bool {
	return len(text) >= 15 && isLetter(rune(text[0])) && isLetter(rune(text[1])) && isDigit(rune(text[2])) && isDigit(rune(text[3]))
}

// isIBAN does not demand the right check digits: a mistyped account is still a destination.
func isIBAN(text string) bool {
	return beginsIBAN(text) && len(text) <= 34 && lengthWhile(text, func(r rune) bool { return isLetter(r) || isDigit(r) }) == len(text)
}

func hasIBANChecksum(text string) bool {
	if !isIBAN(text) {
		return false
	}
	remainder := 0
	for _, r := range text[4:] + text[:4] {
		if isDigit(r) {
			remainder = (remainder*10 + int(r-'0')) % 97
		} else {
			remainder = (remainder*100 + int(r-'a') + 10) % 97
		}
	}
	return remainder == 1
}
