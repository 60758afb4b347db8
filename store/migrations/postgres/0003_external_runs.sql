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
	PRIMARY KEY (run, tag)
);
CREATE INDEX toolgate_tags_tag ON toolgate_tags (tag, run);

-- The key that was given each container and file of the API.
CREATE TABLE toolgate_resources (
	id text COLLATE "C" PRIMARY KEY,
	owner text COLLATE "C" NOT NULL
);
