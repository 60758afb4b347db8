package store

import (
	"encoding/json"
	"fmt"
	"time"

	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/llm"
	"github.com/toolgate/toolgate/spend"
)

// upgradeTo3 moves the rows that SQL alone cannot. Format 2 kept the gateway's calls and hidden
// turns in a table of deliveries, and they become external runs. Its runs had no tags, and a search
// read only the start of their prompts.
func upgradeTo3(t *tx) error {
	if err := tagOldRuns(t); err != nil {
		return err
	}
	for run := ""; ; {
		found, err := t.get(`SELECT run FROM toolgate_deliveries WHERE run > ? ORDER BY run LIMIT 1`, []any{run}, &run)
		if err != nil {
			return err
		}
		if !found {
			return t.exec(`DROP TABLE toolgate_deliveries`)
		}
		if err := moveDeliveries(t, run); err != nil {
			return fmt.Errorf("the gateway's run %q: %w", run, err)
		}
	}
}

func tagOldRuns(t *tx) error {
	for number := int64(0); ; {
		var encoded []byte
		found, err := t.get(`SELECT number, summary FROM toolgate_runs WHERE number > ? ORDER BY number LIMIT 1`, []any{number}, &number, &encoded)
		if err != nil || !found {
			return err
		}
		var summary, afresh journal.Summary
		if json.Unmarshal(encoded, &summary) != nil { // it has no records, or is damaged and stays as it is
			continue
		}
		var tags []string
		var search string
		err = eachReadableRecord(t, number, func(record *journal.Record) {
			for _, tag := range record.Tags() {
				if !afresh.HasTag(tag) {
					tags = append(tags, tag)
				}
			}
			if afresh.Prompt == "" {
				search = journal.SearchText(summary.Run, []journal.Record{*record})
			}
			afresh.Apply(record)
		})
		if err != nil {
			return err
		}
		summary.Tools, summary.Rules, summary.Approved = afresh.Tools, afresh.Rules, afresh.Approved
		if encoded, err = json.Marshal(summary); err != nil {
			return err
		}
		if err := t.exec(`UPDATE toolgate_runs SET summary = ?, approved = ? WHERE number = ?`, encoded, bit(len(summary.Approved) > 0), number); err != nil {
			return err
		}
		if err := saveSearchText(t, runByNumber(number), search); err != nil {
			return err
		}
		if err := insertTags(t, runByNumber(number), summary.Started, tags); err != nil {
			return err
		}
	}
}

// A delivery is the data of a row of toolgate_deliveries.
type delivery struct {
	Tool  string          `json:"tool"` // empty for a turn with no call
	Input json.RawMessage `json:"input"`
	Turn  *struct {
		Prefix   string        `json:"prefix"`
		Messages []llm.Message `json:"messages"`
	} `json:"turn"`
}

// moveDeliveries makes a run of those that have not expired. Format 2 did not keep their times, so
// they get the time of the upgrade.
func moveDeliveries(t *tx, run string) error {
	var (
		records       []journal.Record
		owner, anchor string
		seq, lasts    int64
		longest       time.Duration
		data          []byte
	)
	err := t.each(`SELECT seq, owner, anchor, expires - {now}, data FROM toolgate_deliveries
		WHERE run = ? AND data IS NOT NULL AND expires > {now} ORDER BY seq`, []any{run}, []any{&seq, &owner, &anchor, &lasts, &data}, func() error {
		var d delivery
		if err := json.Unmarshal(data, &d); err != nil {
			return damaged(fmt.Sprint("delivery ", seq), err)
		}
		longest = max(longest, time.Duration(lasts+1)*time.Millisecond)
		records = append(records, d.records(fmt.Sprint(anchor, "~", seq), anchor)...)
		return nil
	})
	if err != nil || len(records) == 0 {
		return err
	}
	cost, err := costInLedger(t, run)
	if err != nil {
		return err
	}
	id, err := unusedRunID(t, run)
	if err != nil {
		return err
	}
	records = append([]journal.Record{{Kind: journal.KindStart, Start: &journal.Start{Run: id, Owner: owner, Via: "gateway"}}}, records...)
	records = append(records, journal.Record{Kind: journal.KindStop, Stop: &journal.Stop{Run: id, Reason: journal.StopClient, Cost: cost}})
	for i := range records {
		records[i].Time = time.Now()
	}
	e, err := newExtension(&journal.Log{Summary: journal.Summary{Run: id, Owner: owner}}, journal.Extension{Records: records, Lifetime: longest})
	if err == nil {
		err = e.write(t)
	}
	return err
}

// records gives the call an id of its own, since one anchor could be delivered twice.
func (d *delivery) records(id, anchor string) (records []journal.Record) {
	turn := journal.Turn{Anchor: anchor}
	if d.Tool != "" {
		turn.Calls = []string{id}
		records = append(records, journal.Record{Kind: journal.KindCall, Call: &journal.Call{ID: id, Tool: d.Tool, Input: d.Input,
			Effect: journal.Unstated, Verdict: journal.Admitted, Direct: true, External: &journal.External{Anchor: anchor}}})
	}
	if d.Turn != nil {
		turn.Prefix, turn.Messages = d.Turn.Prefix, d.Turn.Messages
		turn.Calls = append(turn.Calls, laterCallIDs(turn.Messages)...)
		records = append(records, journal.Record{Kind: journal.KindTurn, Turn: &turn})
	}
	return records
}

// laterCallIDs returns those of an answer's calls after the first, whose delivery has the turn.
func laterCallIDs(messages []llm.Message) (ids []string) {
	if len(messages) == 0 {
		return nil
	}
	for i, use := range messages[len(messages)-1].Content.ToolUses() {
		if i > 0 {
			ids = append(ids, use.ID)
		}
	}
	return ids
}

func costInLedger(t *tx, run string) (cost spend.Cost, err error) {
	var exact, upperBound, unpriced int64
	err = t.each(`SELECT exact, upper_bound, unpriced FROM toolgate_ledger WHERE run = ? AND run <> ''`, []any{run},
		[]any{&exact, &upperBound, &unpriced}, func() error {
			cost = cost.Add(spend.Cost{Exact: spend.USD(exact), UpperBound: spend.USD(upperBound), Unknown: unpriced > 0})
			return nil
		})
	return cost, err
}

// unusedRunID renames a gateway's run if the journal has another of its id. The ids of its calls
// still lead to it.
func unusedRunID(t *tx, id string) (string, error) {
	for {
		taken, err := t.get(`SELECT 1 FROM toolgate_runs WHERE id = ?`, []any{id}, new(int))
		if !taken || err != nil {
			return id, err
		}
		id += "~gateway"
	}
}
