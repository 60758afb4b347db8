// Package journal holds the records of a run, and reads a run's state back from them.
//
// A run is a list of [Record] values that is only ever appended to. The agent loop changes its
// [State] by applying the records that it writes, so a process that reads them back continues
// from exactly the same place.
//
// Use this package to read what agents, sessions and the gateway have recorded:
//
//	runs := agent.Store().Journal()
//	waiting, err := runs.List(ctx, journal.Filter{Pending: true})
//	for record, err := range journal.Follow(ctx, runs, id, "", 0) {
//		fmt.Println(record.Seq, record.Kind, err)
//	}
//
// [Kind] lists the records, whose JSON is stable. [Load] gives a run's state, [Decide] settles a
// pending call from any process, and [History] is what contracts read. Most other names are for
// implementing a [Store], as [Memory] and package store do.
package journal
