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
	started INTEGER NOT NULL, -- the run's, so that the index has a tag's runs in the order of a list
	PRIMARY KEY (run, tag)
) STRICT, WITHOUT ROWID;
CREATE INDEX toolgate_tags_tag ON toolgate_tags (tag, started);

-- The key that was given each container and file of the API.
CREATE TABLE toolgate_resources (
	id TEXT PRIMARY KEY,
	owner TEXT NOT NULL
) STRICT, WITHOUT ROWID;

-- Whether a run has a call that was approved and has not run.
ALTER TABLE toolgate_runs ADD COLUMN approved INTEGER NOT NULL DEFAULT 0;
CREATE INDEX toolgate_runs_approved ON toolgate_runs (started, id) WHERE approved = 1;

-- The text that a search reads leaves the run's row, which is written again at each append. See search.go.
DROP TRIGGER toolgate_search_update;
DROP TRIGGER toolgate_search_delete;
DROP TABLE toolgate_search;
DROP INDEX toolgate_runs_started;
CREATE INDEX toolgate_runs_started ON toolgate_runs (started, id, owner);
ALTER TABLE toolgate_runs DROP COLUMN search;

CREATE TABLE toolgate_texts (
	run INTEGER PRIMARY KEY, -- its number
	search TEXT NOT NULL
) STRICT;

-- The runs that have each sequence of three characters. A deleted run leaves no trace in it.
CREATE VIRTUAL TABLE toolgate_search USING fts5 (search, content = toolgate_texts, content_rowid = run,
	tokenize = 'trigram case_sensitive 1', detail = none, columnsize = 0);
INSERT INTO toolgate_search (toolgate_search, rank) VALUES ('secure-delete', 1);
CREATE TRIGGER toolgate_search_insert AFTER INSERT ON toolgate_texts BEGIN
	INSERT INTO toolgate_search (rowid, search) VALUES (new.run, new.search);
END;
CREATE TRIGGER toolgate_search_update AFTER UPDATE ON toolgate_texts BEGIN
	INSERT INTO toolgate_search (toolgate_search, rowid, search) VALUES ('delete', old.run, old.search);
	INSERT INTO toolgate_search (rowid, search) VALUES (new.run, new.search);
END;
CREATE TRIGGER toolgate_search_delete AFTER DELETE ON toolgate_texts BEGIN
	INSERT INTO toolgate_search (toolgate_search, rowid, search) VALUES ('delete', old.run, old.search);
END;
