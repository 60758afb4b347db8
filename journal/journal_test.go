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
