package rawjson

import "bytes"

// EscapesALetter reports whether a search for a name could miss it, because text has
// \u005, \u006 or \u007. It looks for the zeros, which are rarer than backslashes.
func EscapesALetter(text []byte) bool {
	for at := 0; ; at++ {
		n := bytes.Index(text[at:], []byte("00"))
		if at += n; n < 0 || at+2 == len(text) {
			return false
		}
		if digit := text[at+2]; '5' <= digit && digit <= '7' && bytes.HasSuffix(text[:at], []byte(`\u`)) {
			return true
		}
	}
}

// NestsAnObject reports whether an object may have another inside it.
// It errs towards true. A brace before a backslash can only be within a string.
func NestsAnObject(text []byte) bool {
	_, rest, found := bytes.Cut(text, []byte("{"))
	for found {
		if _, rest, found = bytes.Cut(rest, []byte("{")); found && !bytes.HasPrefix(rest, []byte(`\`)) {
			return true
		}
	}
	return false
}
