-- The gateway's conversations become runs of the journal. See upgrade3.go for the rows that move.

ALTER TABLE toolgate_runs ADD COLUMN expires bigint; -- milliseconds, by the store's clock; null for never
CREATE INDEX toolgate_runs_expires ON toolgate_runs (expires) WHERE expires IS NOT NULL;

-- The names by which a request finds its external run, such as the ids of the calls that it was given.
CREATE TABLE toolgate_anchors (
	anchor text COLLATE "C" NOT NULL,
	owner text COLLATE "C" NOT NULL,
	run text COLLATE "C" NOT NULL, -- its id
	PRIMARY KEY (anchor, owner)
);

-- What an external run keeps only while a call waits for approval.
CREATE TABLE toolgate_held (
	run bigint NOT NULL, -- its number
	name text COLLATE "C" NOT NULL,
	data bytea NOT NULL,
	PRIMARY KEY (run, name)
);

-- The tools, broken rules and context values by which runs are selected.
CREATE TABLE toolgate_tags (
	run bigint NOT NULL, -- its number
	tag text COLLATE "C" NOT NULL,
	started bigint NOT NULL, -- the run's, so that the index has a tag's runs in the order of a list
	PRIMARY KEY (run, tag)
);
CREATE INDEX toolgate_tags_tag ON toolgate_tags (tag, started, run);

-- The key that was given each container and file of the API.
CREATE TABLE toolgate_resources (
	id text COLLATE "C" PRIMARY KEY,
	owner text COLLATE "C" NOT NULL
);

-- Whether a run has a call that was approved and has not run.
ALTER TABLE toolgate_runs ADD COLUMN approved bigint NOT NULL DEFAULT 0;
CREATE INDEX toolgate_runs_approved ON toolgate_runs (started, id) WHERE approved = 1;

-- The text that a search reads leaves the run's row, which is written again at each append. See search.go.
DROP INDEX toolgate_runs_started;
CREATE INDEX toolgate_runs_started ON toolgate_runs (started, id, owner);
ALTER TABLE toolgate_runs DROP COLUMN search;

CREATE TABLE toolgate_texts (
	run bigint PRIMARY KEY, -- its number
	search text COLLATE "C" NOT NULL
);

-- A text's sequences of three characters. It needs no extension. Its cost keeps a planner on the index.
CREATE FUNCTION toolgate_trigrams(search text) RETURNS text[] LANGUAGE plpgsql IMMUTABLE STRICT COST 10000 AS $$
DECLARE
	letters text[] := string_to_array(search, NULL);
BEGIN
	RETURN ARRAY(SELECT a || b || c FROM unnest(letters, letters[2:], letters[3:]) AS t (a, b, c) WHERE c IS NOT NULL);
END $$;
-- Each search reads the entries that are yet to be merged, so there are few.
CREATE INDEX toolgate_texts_trigrams ON toolgate_texts USING gin (toolgate_trigrams(search)) WITH (gin_pending_list_limit = 256);
