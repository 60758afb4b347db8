package journal

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strconv"
	"time"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	jsonv1 "github.com/go-json-experiment/json/v1"
)

// exact is encoding/json's behaviour, except that raw blocks keep their characters. It allows
// duplicate keys, which a refused call's input may have.
var exact = jsonv2.JoinOptions(jsonv1.DefaultOptionsV1(), jsontext.EscapeForHTML(false), jsontext.EscapeForJS(false),
	jsonv1.ReportErrorsWithLegacySemantics(false))

// Encode returns the record as the JSON that stores keep.
func (r *Record) Encode() ([]byte, error) { return jsonv2.Marshal(r, exact) }

// Decode reads what [Record.Encode] wrote.
func Decode(data []byte) (Record, error) {
	var r Record
	if err := jsonv2.Unmarshal(data, &r, exact); err != nil {
		return Record{}, fmt.Errorf("damaged journal record: %w", err)
	}
	if !r.complete() {
		return Record{}, fmt.Errorf("damaged journal record %d: a %q record without its contents", r.Seq, r.Kind)
	}
	return r, nil
}

func (r *Record) complete() bool {
	switch r.Kind {
	case KindStart:
		return r.Start != nil
	case KindAttempt:
		return r.Attempt != nil
	case KindReply:
		return r.Reply != nil
	case KindCall:
		return r.Call != nil
	case KindDecision:
		return r.Decision != nil
	case KindResult:
		return r.Result != nil
	case KindNote:
		return r.Note != nil
	case KindPassage:
		return r.Passage != nil
	case KindStop:
		return r.Stop != nil
	case KindMasked:
		return r.Masked != nil
	case KindTurn:
		return r.Turn != nil
	}
	return r.Kind != ""
}

// MarshalJSON goes through encoding/json, the only encoder that knows a json.Number from a string.
func (c Context) MarshalJSON() ([]byte, error) { return json.Marshal(map[string]any(c)) }

// UnmarshalJSON keeps numbers exact.
func (c *Context) UnmarshalJSON(data []byte) error {
	dec := json.NewDecoder(bytes.NewReader(data))
	dec.UseNumber()
	return dec.Decode((*map[string]any)(c))
}

// A Duration is a time.Duration whose JSON is a number of milliseconds.
type Duration time.Duration

// MarshalJSON writes milliseconds, to the microsecond.
func (d Duration) MarshalJSON() ([]byte, error) {
	return strconv.AppendFloat(nil, float64(time.Duration(d).Microseconds())/1000, 'f', -1, 64), nil
}

// UnmarshalJSON reads milliseconds.
func (d *Duration) UnmarshalJSON(data []byte) error {
	parsed, err := time.ParseDuration(string(data) + "ms")
	*d = Duration(parsed)
	return err
}
