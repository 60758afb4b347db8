package logs

import (
	"bytes"
	"cmp"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/toolgate/toolgate/internal/wire/rawjson"
)

// An object is the members of a JSON object, found in one pass.
type object []member

type member struct {
	name  []byte
	value rawjson.Value
}

func objectOf(value rawjson.Value) object {
	if !value.IsObject() {
		return nil
	}
	o := make(object, 0, 6)
	for name, value := range value.Members() {
		o = append(o, member{name, value})
	}
	return o
}

// get returns the first of the named members that is present and not null. Programs spell one
// member in several ways.
func (o object) get(names ...string) rawjson.Value {
	for _, name := range names {
		for _, m := range o {
			if string(m.name) == name && !m.value.IsNull() {
				return m.value
			}
		}
	}
	return nil
}

func (o object) has(names ...string) bool { return o.get(names...) != nil }

// text returns a member that is a string, or the digits of one that is a number.
func (o object) text(names ...string) string {
	value := o.get(names...)
	if value.IsString() || isContainer(value) {
		return value.Text()
	}
	return string(value)
}

func isContainer(value rawjson.Value) bool { return value.IsObject() || value.IsArray() }

// isFilled reports whether a value is an object or array with something in it.
func isFilled(value rawjson.Value) bool {
	return isContainer(value) && len(bytes.TrimSpace(value[1:len(value)-1])) > 0
}

func firstElement(array rawjson.Value) rawjson.Value {
	for element := range array.Elements() {
		return element
	}
	return nil
}

func quote[T ~string | ~[]byte](text T) rawjson.Value { return rawjson.Quote(nil, "", text) }

// unquoted returns the object or array that a string holds, even if it was quoted twice. It returns
// any other value as it is. Tracing tools store JSON in strings.
func unquoted(value rawjson.Value) rawjson.Value {
	for inner := value; inner.IsString() && strings.IndexByte(`[{\`, inner[1]) >= 0; {
		inner, _ = rawjson.Parse(inner.Bytes())
		if isContainer(inner) {
			return inner
		}
	}
	return value
}

var timeMembers = []string{"timestamp", "@timestamp", "created_at", "createdAt", "created", "start_time", "startTime", "started_at", "started", "time", "ts"}

var timeLayouts = []string{time.RFC3339, "2006-01-02T15:04:05", "2006-01-02T15:04:05Z0700", "2006-01-02T15:04:05Z07", "2006-01-02T15:04:05 Z0700 MST"}

// TimeOf reads a timestamp, and returns zero for anything else.
func (o Options) TimeOf(value rawjson.Value) time.Time {
	if value == nil {
		return time.Time{}
	}
	text := cmp.Or(value.Text(), string(value))
	if value.IsArray() { // seconds and nanoseconds
		text = string(firstElement(value))
	}
	if len(text) > len(time.DateOnly) && text[4] == '-' {
		text = text[:len(time.DateOnly)] + "T" + text[len(time.DateOnly)+1:]
		for _, layout := range timeLayouts {
			if at, err := time.ParseInLocation(layout, text, cmp.Or(o.Zone, time.UTC)); err == nil {
				return at
			}
		}
	}
	count, _ := strconv.ParseFloat(text, 64)
	return epochTime(count)
}

// epochTime takes a count of seconds, or of smaller units, for the one unit that puts it between 2001
// and 2096. Any other number is a duration or a counter.
func epochTime(count float64) time.Time {
	for _, perSecond := range []float64{1, 1e3, 1e6, 1e9} {
		if seconds := count / perSecond; 1e9 <= seconds && seconds < 4e9 {
			return time.UnixMicro(int64(math.Round(seconds * 1e6))).UTC()
		}
	}
	return time.Time{}
}
