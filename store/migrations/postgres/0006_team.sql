-- The people who may use the dashboard. A revoked one keeps its row, so that its name stays barred.
CREATE TABLE toolgate_users (
	name text COLLATE "C" PRIMARY KEY,
	hash text COLLATE "C" UNIQUE, -- of the token; null if there is none
	settings bytea NOT NULL -- JSON
);

-- The browsers that are signed in.
CREATE TABLE toolgate_sign_ins (
	hash text COLLATE "C" PRIMARY KEY, -- of the cookie
	name text COLLATE "C" NOT NULL, -- of the user
	expires bigint NOT NULL, -- milliseconds, by the store's clock
	claims bytea -- JSON from the identity provider; null after a sign-in with a token
);

-- Who changed which key or user, and when. Rows are only ever added.
CREATE TABLE toolgate_changes (
	number bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
	at bigint NOT NULL, -- milliseconds, by the store's clock
	data bytea NOT NULL -- JSON
);

-- The secret that a key had before it was last rotated.
ALTER TABLE toolgate_keys ADD COLUMN old_hash text COLLATE "C";
CREATE INDEX toolgate_keys_old_hash ON toolgate_keys (old_hash) WHERE old_hash IS NOT NULL;
