package logs

import (
	"errors"
	"slices"

	"github.com/toolgate/toolgate/internal/wire/rawjson"
)

func (p *piece) hasFailed() bool { return len(p.items) > 1 && p.items[1].failed }

// addRuns takes in the spans of tools. Mostly such a span is of a call that the model's spans show,
// and then it says only whether the call failed, and gives the result if no later request has it.
func (a *assembler) addRuns(runs []*piece) error {
	if len(runs) == 0 {
		return nil
	}
	var added []*entry
	for _, run := range a.matchRuns(withoutDuplicates(runs)) {
		if run.unread != "" {
			return errors.New(run.unread)
		}
		added = append(added, &entry{item: run.items[0], from: run, role: run.items[0].role, at: run.at, run: run})
	}
	var all []*entry
	for _, e := range a.entries {
		for len(added) > 0 && e.isFirst && added[0].at.Before(e.at) && e.kind != resultItem {
			all, added = append(all, added[0]), added[1:]
		}
		all = append(all, e)
	}
	all = append(all, added...)

	a.entries = nil
	var results []*entry // that are to follow the present message
	for i, e := range all {
		a.entries = append(a.entries, e)
		if e.run != nil && e.result == nil && len(e.run.items) > 1 {
			result := e.run.items[1]
			results = append(results, &entry{item: result, from: e.run, role: result.role, call: e})
		}
		if i+1 == len(all) || all[i+1].isFirst || all[i+1].role != e.role {
			a.entries, results = append(a.entries, results...), nil
		}
	}
	return nil
}

// withoutDuplicates leaves out a span that was exported twice, and the inner span of a run that two
// instrumentations traced.
func withoutDuplicates(runs []*piece) []*piece {
	byID := map[string]*piece{}
	for _, run := range slices.Backward(runs) {
		if run.id != "" {
			byID[run.id] = run
		}
	}
	return slices.DeleteFunc(runs, func(run *piece) bool {
		outer := byID[run.parent]
		return run.id != "" && byID[run.id] != run || outer != nil && outer.items[0].name == run.items[0].name
	})
}

// matchRuns gives calls their runs, and returns the runs that are of no call. It matches by id where it
// can, then by input, then by name alone.
func (a *assembler) matchRuns(runs []*piece) []*piece {
	for _, keysOf := range []func(call *item) []uint64{idKeys, inputKeys, nameKeys} {
		calls := map[uint64][]*entry{}
		for _, e := range a.entries {
			if e.kind == callItem && e.run == nil && len(keysOf(e.item)) > 0 {
				key := mix(hashOf(e.from.trace), keysOf(e.item)[0])
				calls[key] = append(calls[key], e)
			}
		}
		runs = slices.DeleteFunc(runs, func(run *piece) bool {
			return slices.ContainsFunc(keysOf(run.items[0]), func(key uint64) bool {
				key = mix(hashOf(run.trace), key)
				if len(calls[key]) == 0 {
					return false
				}
				calls[key][0].run, calls[key] = run, calls[key][1:]
				return true
			})
		})
	}
	return runs
}

func idKeys(call *item) []uint64 {
	if call.id == "" {
		return nil
	}
	return []uint64{hashOf(call.id)}
}

// inputKeys has a second key for an input that a tracer may have put inside a member.
func inputKeys(call *item) []uint64 {
	keys := []uint64{mix(hashOf(call.name), hashInput(call.data))}
	input, _ := rawjson.Parse(call.data)
	if o := objectOf(input); len(o) == 1 && o[0].value.IsObject() {
		keys = append(keys, mix(hashOf(call.name), hashInput(o[0].value)))
	}
	return keys
}

func nameKeys(call *item) []uint64 { return []uint64{hashOf(call.name)} }
