package journal_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/llm"
)

func TestRecordsComeBackByteForByte(t *testing.T) {
	const odd = `{"type":"tool_use","id":"a","name":"n","input":{"k":1,"k":9007199254740993,"s":"<\u00e9&>","f":1.50}}`
	for _, want := range []journal.Record{
		{Seq: 1, Time: time.Unix(5, 6).UTC(), Kind: journal.KindReply, Reply: &llm.Reply{Content: llm.Content{llm.Block(odd)}}},
		{Seq: 2, Kind: journal.KindStart, Start: &journal.Start{Run: "r", Context: journal.Context{"n": json.Number("9007199254740993")}}},
		{Seq: 3, Kind: journal.KindResult, Result: &journal.Result{Block: llm.Text("x"), Elapsed: journal.Duration(1500 * time.Microsecond)}},
	} {
		data, err := want.Encode()
		if err != nil {
			t.Fatal(err)
		}
		if got, err := journal.Decode(data); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s came back as %+v, %v", data, got, err)
		}
	}
	for _, damaged := range []string{``, `{}`, `{"kind":"reply"}`, `{"kind":"call","call":`} {
		if _, err := journal.Decode([]byte(damaged)); err == nil {
			t.Errorf("%q was accepted", damaged)
		}
	}
}

func TestHistoryOrdersCallsByAdmissionAndResultsByCompletion(t *testing.T) {
	var h journal.History
	a, b, c, d := h.Admit("x", nil), h.Admit("y", nil), h.Admit("x", nil), h.Admit("y", nil)
	h.Succeed(b, "b")
	h.Succeed(a, "a")
	h.Withdraw(c)
	if calls, results := h.Calls("y", "x"), h.Results("x", "y"); h.Len() != 3 ||
		!reflect.DeepEqual(calls, []*journal.Entry{a, b, d}) || len(results) != 2 || results[0].Output()+results[1].Output() != "ba" {
		t.Errorf("calls %v, results %v", calls, results)
	}
}

func TestMemoryForgetsRestingRunsButNotThoseAwaitingApproval(t *testing.T) {
	var forgotten []string
	store := &journal.Memory{Limit: 35_000, OnForget: func(run string) { forgotten = append(forgotten, run) }}
	for i, reason := range []journal.StopReason{journal.StopApproval, journal.StopDone, journal.StopDone, journal.StopDone} {
		lease, _, _ := store.Acquire(t.Context(), fmt.Sprint(i), "", journal.Create)
		lease.Append(t.Context(), []journal.Record{{Seq: 1, Kind: journal.KindStop, Stop: &journal.Stop{Reason: reason, Text: strings.Repeat("x", 10_000)}}})
		lease.Release(t.Context())
	}
	if _, err := store.Read(t.Context(), "1", "", 0); !errors.Is(err, journal.ErrNotFound) || fmt.Sprint(forgotten) != "[1]" {
		t.Errorf("forgot %v; reading gave %v", forgotten, err)
	}
}

func TestMemoryKeepsEveryFieldOfARecord(t *testing.T) {
	want := []journal.Record{
		{Seq: 1, Kind: journal.KindMessage, Content: llm.Content{llm.Text("hi")}, Text: "a second field"},
		{Seq: 2, Kind: journal.KindStop, Stop: &journal.Stop{Reason: journal.StopDone}, Note: &journal.Note{Topic: "also"}},
	}
	store := new(journal.Memory)
	lease, _, _ := store.Acquire(t.Context(), "r", "", journal.Create)
	lease.Append(t.Context(), want)
	if got, err := store.Read(t.Context(), "r", "", 0); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestMemoryDoesNotStartAForgottenRunAgain(t *testing.T) {
	store := &journal.Memory{Limit: 1}
	start := func(id string, mode journal.Mode) error {
		lease, _, err := store.Acquire(t.Context(), id, "", mode)
		if err != nil {
			return err
		}
		lease.Append(t.Context(), []journal.Record{{Seq: 1, Time: time.Now(), Kind: journal.KindStop, Stop: &journal.Stop{Reason: journal.StopDone}}})
		return lease.Release(t.Context())
	}
	generated := journal.NewRunID()
	start(generated, journal.Create)
	for i := range 10_000 {
		if err := errors.Join(start(fmt.Sprint("ticket-", i), journal.CreateOrResume), start(journal.NewRunID(), journal.Create)); err != nil {
			t.Fatalf("a new run was refused: %v", err)
		}
	}
	for _, err := range []error{start("ticket-1", journal.CreateOrResume), start("ticket-9000", journal.Create), start(generated, journal.CreateOrResume)} {
		if !errors.Is(err, journal.ErrForgotten) {
			t.Errorf("starting a forgotten run gave %v", err)
		}
	}
}

func TestCanonicalInputIsSharedByEqualValuesAlone(t *testing.T) {
	seen := map[string]string{}
	for _, spellings := range [][]string{
		{`{"a":100,"b":"é/"}`, ` { "b" : "\u00e9\/", "\u0061": 1E+2 } `, `{"a":100.00,"b":"é/"}`, `{"a":0.001e5,"b":"é/"}`},
		{`{"a":"100","b":"é/"}`, `{"b":"é/","a":"100"}`, `{"a":"\u003100","b":"\u00e9\/"}`},
		{`{"a":[{"y":0,"x":-0.50}]}`, `{"a":[{"x":-5e-1,"y":-0.0e99999999999}]}`},
		{`{"a":[{"y":0,"x":0.5}]}`},
		{`[9007199254740993]`, `[9007199254740993.0]`, `[90071992547409930e-1]`},
		{`[9007199254740992]`},
		{`[1e400]`, `[10e399]`},
		{`[1e99999999999]`}, {`[1e99999999998]`},
		{`[1,2]`}, {`[2,1]`},
		{`{"a":1,"a":2}`}, {`{"a":2}`}, {`{"a":`}, {``},
	} {
		want := journal.CanonicalInput([]byte(spellings[0]))
		if other, taken := seen[want]; taken {
			t.Errorf("%s is taken for %s", spellings[0], other)
		}
		seen[want] = spellings[0]
		slot := journal.Slot{Use: llm.ToolUse{Input: []byte(spellings[0])}}
		for _, spelling := range spellings {
			if !slot.Is(llm.ToolUse{Input: []byte(spelling)}) {
				t.Errorf("%s is not taken for %s", spelling, spellings[0])
			}
			if got := journal.CanonicalInput([]byte(spelling)); got != want {
				t.Errorf("%s gives %s, but %s gives %s", spelling, got, spellings[0], want)
			}
		}
	}
}
