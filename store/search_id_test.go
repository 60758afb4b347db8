package store_test

import (
	"strings"
	"testing"

	"github.com/toolgate/toolgate/internal/testkit/storetest"
	"github.com/toolgate/toolgate/journal"
)

func TestARunWithNoPromptIsFoundByItsID(t *testing.T) {
	const bare, prompted = "run_tlv3k0abcdefghijklmnop", "run_tlv3k0abczzzzzzzzzzzzz"
	check := func(t *testing.T, j journal.Store) {
		record(t, j, bare, "", noon, journal.Record{Kind: journal.KindSetup})
		record(t, j, prompted, "", noon, journal.Record{Kind: journal.KindSetup})
		record(t, j, prompted, "", noon, message("hello"))
		for text, want := range map[string][]string{
			bare: {bare}, strings.ToUpper(bare[:15]): {bare}, bare[:13]: {prompted, bare}, "run_": {prompted, bare},
			"zzzz hello": {prompted}, "run_x": nil, "hello": {prompted},
		} {
			equal(t, "a search for "+text, ids(t, j, journal.Filter{Text: text}), want)
		}
	}
	check(t, new(journal.Memory))
	storetest.Each(t, func(t *testing.T, location string) { check(t, storetest.Open(t, location).Journal()) })
}
