package journal

import (
	"crypto/rand"
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
)

const (
	runIDPrefix = "run_"
	runIDRandom = 16 // characters, of 5 bits each
)

// NewRunID returns an id for a run that was given no name. It begins with the second, so that the
// runs in progress share a few pages of a store's indexes. The 80 random bits that follow keep it
// unguessable.
func NewRunID() string {
	return runIDPrefix + strconv.FormatInt(time.Now().Unix(), 36) + strings.ToLower(rand.Text()[:runIDRandom])
}

// timeOfRunID returns when NewRunID made an id, or the zero time if the id has another form.
func timeOfRunID(id string) time.Time {
	rest, ok := strings.CutPrefix(id, runIDPrefix)
	if !ok || len(rest) <= runIDRandom {
		return time.Time{}
	}
	second, err := strconv.ParseInt(rest[:len(rest)-runIDRandom], 36, 40)
	if err != nil {
		return time.Time{}
	}
	return time.Unix(second, 0)
}

// CheckName refuses a name that a user gave to a run or an owner, unless it is 1 to longest bytes of
// text with no control characters.
func CheckName(name string, longest int) error {
	if name == "" || len(name) > longest || !utf8.ValidString(name) || strings.ContainsFunc(name, unicode.IsControl) {
		return fmt.Errorf("%.40q must be 1 to %d bytes of text, with no control characters", name, longest)
	}
	return nil
}
