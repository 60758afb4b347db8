package store

// ReadBalancesAhead spares a hold under these budgets a round trip to PostgreSQL, or the several of a wrong
// guess. Their balances are read along with the process's next lookup. Nothing waits for that, or depends on it.
func (s *Store) ReadBalancesAhead(names []string) {
	if len(names) > 0 && !s.db.hasOneWriter() {
		s.db.readBalancesAhead(s.db.elements(), jsonList(names))
	}
}

// readBalancesAhead takes SQL for a table whose column a.value has the names.
func (db *database) readBalancesAhead(names string, args ...any) {
	server, isRemote := db.engine.(*postgres)
	if !isRemote || db.closed.Load() {
		return
	}
	var row balanceRow
	server.lookUpWithNext(`SELECT a.value, base, coalesce(spent, 0), coalesce(held, 0), coalesce(held_for_tools, 0)
		FROM `+names+` LEFT JOIN toolgate_balances ON name = a.value`, args, row.into(), func() error {
		if row.encoded == nil { // a hold of this process may have made the row since, and its guess then stands
			db.balances.GetOrPut(row.name, 1, func() storedBalance { return storedBalance{} })
			return nil
		}
		stored, err := db.decodeBalance(&row)
		if err == nil {
			db.balances.Put(row.name, stored, 1)
		}
		return err
	})
}
