-- The people who may use the dashboard. A revoked one keeps its row, so that its name stays barred.
CREATE TABLE toolgate_users (
	name TEXT PRIMARY KEY,
	hash TEXT UNIQUE, -- of the token; null if there is none
	settings BLOB NOT NULL -- JSON
) STRICT, WITHOUT ROWID;

-- The browsers that are signed in.
CREATE TABLE toolgate_sign_ins (
	hash TEXT PRIMARY KEY, -- of the cookie
	name TEXT NOT NULL, -- of the user
	expires INTEGER NOT NULL, -- milliseconds, by the store's clock
	claims BLOB -- JSON from the identity provider; null after a sign-in with a token
) STRICT, WITHOUT ROWID;

-- Who changed which key or user, and when. Rows are only ever added.
CREATE TABLE toolgate_changes (
	number INTEGER PRIMARY KEY,
	at INTEGER NOT NULL, -- milliseconds, by the store's clock
	data BLOB NOT NULL -- JSON
) STRICT;

-- The secret that a key had before it was last rotated.
ALTER TABLE toolgate_keys ADD COLUMN old_hash TEXT;
CREATE INDEX toolgate_keys_old_hash ON toolgate_keys (old_hash) WHERE old_hash IS NOT NULL;
