package schema_test

import (
	"encoding/json"
	"math"
	"math/big"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/toolgate/toolgate/internal/schema"
)

func TestEncodeAgreesWithEncodingJSON(t *testing.T) {
	type inner struct{ A, B int }
	type tagged struct {
		inner
		B       string
		Skipped int           `json:"-"`
		Empty   []int         `json:"empty,omitempty"`
		Zero    time.Time     `json:"zero,omitzero"`
		Quoted  int           `json:"quoted,string"`
		Exact   json.Number   `json:"exact,string"`
		Unset   json.Number   `json:"unset,omitempty"`
		Pointer *json.Number  `json:"pointer"`
		Wait    time.Duration `json:"wait"`
	}
	type loop struct{ Next *loop }
	cycle := new(loop)
	cycle.Next = cycle
	for i, value := range []any{
		nil, 1e21, 1e-7, float32(0.1), uint64(math.MaxUint64), "<a> & \u2028 \x00 é",
		[]int(nil), map[string]int(nil), []byte("bytes"), [2]byte{1, 2}, struct{}{},
		map[string]any{"b": json.Number("0.10"), "a": []any{json.Number("12345678901234567890123")}},
		map[json.Number]json.Number{"2": "", "1": "1e3"}, map[int]bool{10: true, 9: false},
		json.RawMessage(" {\"a\": 1.10, \"b\": \"<\\u00e9>\"} "), []json.RawMessage{nil},
		big.NewInt(7), netip.MustParseAddr("127.0.0.1"), time.Unix(1, 5).UTC(),
		tagged{}, &tagged{inner: inner{1, 2}, B: "b", Exact: "1.50", Pointer: new(json.Number("3")), Wait: time.Second},
		slices.Repeat([]tagged{{B: "many pieces"}}, 1000),
		math.NaN(), json.Number("ten"), json.RawMessage("{"), func() {}, make(chan int), cycle,
	} {
		var want strings.Builder
		standard := json.NewEncoder(&want)
		standard.SetEscapeHTML(false)
		wantErr := standard.Encode(value)
		got, err := schema.Encode(value)
		if got != strings.TrimSuffix(want.String(), "\n") || (err == nil) != (wantErr == nil) {
			t.Errorf("value %d: got %.200s, %v; want %.200s, %v", i, got, err, &want, wantErr)
		}
	}
}
