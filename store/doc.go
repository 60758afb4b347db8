// Package store keeps runs and what they spent in SQLite or PostgreSQL.
//
// Any number of processes may share a store: on one machine with SQLite, on many with PostgreSQL.
// They then share its budgets, and each can take up a run that another has left.
//
//	db, err := store.Open(ctx, "toolgate.db") // or a postgres:// URL
//	defer db.Close()
//	agent, err := toolgate.NewAgent(toolgate.Config{Model: model, Store: db})
//
// Read runs through [Store.Journal] and spending through [Store.Ledger]; packages journal and spend
// describe them. [Store.Keys] has the gateway's keys, and [Store.Users] the dashboard's users. The
// toolgate command reads the same store if TOOLGATE_STORE names it.
package store
