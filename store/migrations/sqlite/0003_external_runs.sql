-- The gateway's conversations become runs of the journal. See upgrade3.go for the rows that move.

ALTER TABLE toolgate_runs ADD COLUMN expires INTEGER; -- milliseconds, by the store's clock; null for never
CREATE INDEX toolgate_runs_expires ON toolgate_runs (expires) WHERE expires IS NOT NULL;

-- The names by which a request finds its external run, such as the ids of the calls that it was given.
CREATE TABLE toolgate_anchors (
	anchor TEXT NOT NULL,
	owner TEXT NOT NULL,
	run TEXT NOT NULL, -- its id
	PRIMARY KEY (anchor, owner)
) STRICT, WITHOUT ROWID;

-- What an external run keeps only while a call waits for approval.
CREATE TABLE toolgate_held (
	run INTEGER NOT NULL, -- its number
	name TEXT NOT NULL,
	data BLOB NOT NULL,
	PRIMARY KEY (run, name)
) STRICT;

-- The tools, broken rules and context values by which runs are selected.
CREATE TABLE toolgate_tags (
	run INTEGER NOT NULL, -- its number
	tag TEXT NOT NULL,
	PRIMARY KEY (run, tag)
) STRICT, WITHOUT ROWID;
CREATE INDEX toolgate_tags_tag ON toolgate_tags (tag, run);

-- The key that was given each container and file of the API.
CREATE TABLE toolgate_resources (
	id TEXT PRIMARY KEY,
	owner TEXT NOT NULL
) STRICT, WITHOUT ROWID;

-- An external run's row is made whole, where another run's is filled in by its first append.
CREATE TRIGGER toolgate_search_insert AFTER INSERT ON toolgate_runs WHEN new.search <> '' BEGIN
	INSERT INTO toolgate_search (rowid, search) VALUES (new.number, new.search);
END;
