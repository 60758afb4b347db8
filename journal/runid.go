package journal

import (
	"crypto/rand"
	"strconv"
	"strings"
	"time"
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
