package journal

// Standing returns where a run's records leave it: its last stop, without the calls that were
// decided since. If the run is not at rest, Reason is empty and Cost is what was recorded so far.
func Standing(records []Record) Stop {
	state := Replay(records)
	if state.Stop != nil {
		stop := *state.Stop
		stop.Pending = state.Pending()
		return stop
	}
	var summary Summary
	for i := range records {
		summary.Apply(&records[i])
	}
	return Stop{Run: state.Start.Run, Cost: summary.Cost, Pending: state.Pending()}
}
