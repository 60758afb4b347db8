package schema_test

import (
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/toolgate/toolgate/internal/schema"
)

func liveBytes() int {
	runtime.GC()
	runtime.GC() // the second empties the pools
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

func listOf(count int, format string) string {
	items := make([]string, count)
	for i := range items {
		items[i] = fmt.Sprintf(format, i)
	}
	return strings.Join(items, ",")
}

func TestSizeIsNearTheMemoryKept(t *testing.T) {
	for name, raw := range map[string]string{
		"ordinary":        order,
		"repeated class":  `{"pattern":"^[\\p{L} '-]{1,100}$","enum":["a","b"]}`,
		"repeated group":  `{"pattern":"^(ab?){1,500}$"}`,
		"many classes":    `{"anyOf":[` + listOf(30, `{"pattern":"[\\p{L}%d]"}`) + `]}`,
		"many properties": `{"properties":{` + listOf(100, `"p%d":{"type":"integer","maximum":1e900}`) + `}}`,
		"long enum":       `{"enum":[` + listOf(2000, `"v%d"`) + `]}`,
		"large default":   `{"default":[` + listOf(500, `{"a":%d}`) + `]}`,
		"escaped text":    `{"description":"` + strings.Repeat(`a line of text\n`, 5000) + `"}`,
		"long key":        `{"properties":{"` + strings.Repeat("k", 2000) + `":{"anyOf":[` + listOf(50, `{"const":%d}`) + `]}}}`,
	} {
		estimate := mustCompile(t, raw).Size()
		kept := make([]*schema.Schema, 20)
		before := liveBytes()
		for i := range kept {
			kept[i] = mustCompile(t, raw)
		}
		measured := (liveBytes() - before) / len(kept)
		runtime.KeepAlive(kept)
		t.Logf("%s: estimated %d, measured %d", name, estimate, measured)
		if estimate < measured*3/4 || estimate > measured*2 {
			t.Errorf("%s: the estimate is %d bytes, and %d are kept", name, estimate, measured)
		}
	}
}
