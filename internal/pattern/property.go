package pattern

import (
	_ "embed"
	"strconv"
	"strings"
	"sync"
)

//go:generate sh generate/run.sh

// propertyTable has a line for each Unicode property that ECMA-262 knows. Go's unicode package
// lacks many, among them those of emoji. See generate/properties.mjs for the form of a line.
//
//go:embed properties.txt
var propertyTable string

// properties holds, by normalized name, a function that decodes a property when it is first used.
var properties = sync.OnceValue(func() map[string]func() ranges {
	byName := map[string]func() ranges{}
	for line := range strings.Lines(propertyTable) {
		names, distances, _ := strings.Cut(line, ":")
		decode := sync.OnceValue(func() ranges { return decodeRanges(distances) })
		for name := range strings.FieldsSeq(names) {
			byName[normalizeName(name)] = decode
		}
	}
	return byName
})

func decodeRanges(distances string) (rs ranges) {
	var at rune
	for i, field := range strings.Fields(distances) {
		distance, _ := strconv.ParseInt(field, 36, 32) // a test reads every line
		at += rune(distance)
		if i%2 == 0 {
			rs = append(rs, span{low: at})
		} else {
			rs[len(rs)-1].high = at
		}
	}
	return rs
}

// normalizeName drops the differences that Go and Rust ignore in the name of a property.
func normalizeName(name string) string { return strings.ToLower(separators.Replace(name)) }

var separators = strings.NewReplacer("_", "", "-", "", " ", "")

// propertyPrefixes gives, for what may stand before "=", the prefixes of names in the table.
// Go also takes a script by its bare name.
var propertyPrefixes = map[string][]string{
	"":   {"gc=", "", "sc="},
	"gc": {"gc="}, "generalcategory": {"gc="},
	"sc": {"sc="}, "script": {"sc="},
	"scx": {"scx="}, "scriptextensions": {"scx="},
}

// unicodeProperty returns the characters of a property, as it is named in \p{...}.
func unicodeProperty(name string) (ranges, bool) {
	key, value, hasKey := strings.Cut(normalizeName(name), "=")
	if !hasKey {
		key, value = "", key
	}
	for _, prefix := range propertyPrefixes[key] {
		if decode := properties()[prefix+value]; decode != nil {
			return decode(), true
		}
	}
	return nil, false
}
