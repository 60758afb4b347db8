-- The gateway's conversations become runs of the journal. See upgrade3.go for the rows that move after this file has run.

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

-- The indexes through which rules read the calls of all runs. See index.go.

CREATE TABLE toolgate_indexes (
	id text COLLATE "C" PRIMARY KEY, -- a digest of the definition
	definition bytea NOT NULL,
	filled bigint NOT NULL -- the number of the last run that it has been filled from
);

CREATE TABLE toolgate_index_keys (
	key text COLLATE "C" PRIMARY KEY,
	version bigint NOT NULL -- random, and new with each call that is added
);

CREATE TABLE toolgate_index_calls (
	key text COLLATE "C" NOT NULL,
	at bigint NOT NULL, -- nanoseconds
	slot text COLLATE "C" NOT NULL,
	seq bigint NOT NULL,
	open bigint NOT NULL, -- 1 until it has a result
	expires bigint, -- milliseconds; null for never
	data bytea NOT NULL,
	PRIMARY KEY (key, at, slot, seq)
);
CREATE UNIQUE INDEX toolgate_index_calls_open ON toolgate_index_calls (slot, key) WHERE open = 1;
CREATE INDEX toolgate_index_calls_expires ON toolgate_index_calls (expires) WHERE expires IS NOT NULL;

-- The calls that a person has said did not happen. They stay out of indexes that are added later.
CREATE TABLE toolgate_released_calls (
	slot text COLLATE "C" NOT NULL,
	seq bigint NOT NULL,
	PRIMARY KEY (slot, seq)
);

-- When the latest calls under each rate limit started. See rates.go.
CREATE TABLE toolgate_rate_starts (
	name text COLLATE "C" NOT NULL,
	number bigint NOT NULL, -- counts the name's starts
	at bigint NOT NULL, -- milliseconds, by the store's clock
	expires bigint NOT NULL,
	PRIMARY KEY (name, number)
);
CREATE INDEX toolgate_rate_starts_expires ON toolgate_rate_starts (expires);

-- Balances that SQL can add to, and sums that lock nothing. See balances.go and sums.go.

-- The new name also stops a process of an earlier release, which would overlook the columns beside it.
ALTER TABLE toolgate_balances RENAME COLUMN balance TO base;
ALTER TABLE toolgate_balances ADD COLUMN spent bigint NOT NULL DEFAULT 0;
ALTER TABLE toolgate_balances ADD COLUMN held bigint NOT NULL DEFAULT 0;
ALTER TABLE toolgate_balances ADD COLUMN held_for_tools bigint NOT NULL DEFAULT 0;

-- When the balance was made, in milliseconds, if it keeps the cap of a gateway's run. See rollup.go.
ALTER TABLE toolgate_balances ADD COLUMN run_since bigint;
UPDATE toolgate_balances SET run_since = CAST(extract(epoch FROM now()) * 1000 AS bigint)
	WHERE substr(name, 1, 4) = 'run:' AND EXISTS (SELECT 1 FROM toolgate_ledger WHERE run = substr(name, 5) AND run <> '');
CREATE INDEX toolgate_balances_run ON toolgate_balances (run_since, name) WHERE run_since IS NOT NULL;

-- What is yet to be added to toolgate_ledger_days.
CREATE TABLE toolgate_recent_spending (
	number bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
	by_budget bigint NOT NULL,
	time bigint NOT NULL,
	budgets text COLLATE "C" NOT NULL,
	model text COLLATE "C" NOT NULL,
	tool text COLLATE "C" NOT NULL,
	entries bigint NOT NULL,
	calls bigint NOT NULL,
	held bigint NOT NULL,
	exact bigint NOT NULL,
	upper_bound bigint NOT NULL,
	unpriced bigint NOT NULL,
	saved bigint NOT NULL,
	input_tokens bigint NOT NULL,
	output_tokens bigint NOT NULL,
	cache_read_tokens bigint NOT NULL,
	cache_write_tokens bigint NOT NULL
);

-- What is yet to be added to toolgate_tool_days or, with a rule, to toolgate_rule_days.
CREATE TABLE toolgate_recent_calls (
	number bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
	day bigint NOT NULL,
	tool text COLLATE "C" NOT NULL,
	rule text COLLATE "C",
	calls bigint NOT NULL,
	refused bigint NOT NULL,
	errors bigint NOT NULL,
	elapsed bytea
);

-- Undoes a transaction that was sent whole and expected something else. See tx.go.
CREATE FUNCTION toolgate_wrong_guess() RETURNS bigint LANGUAGE plpgsql AS $$ BEGIN
	RAISE 'another process changed a row first; toolgate will try again' USING ERRCODE = 'TG001';
END $$;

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

-- Events on their way to webhooks. See outbox.go. Times are the store's, in milliseconds.

CREATE TABLE toolgate_subscriptions (
	type text COLLATE "C" NOT NULL,
	receiver text COLLATE "C" NOT NULL,
	expires bigint NOT NULL,
	PRIMARY KEY (type, receiver)
);

CREATE TABLE toolgate_outbox (
	receiver text COLLATE "C" NOT NULL,
	type text COLLATE "C" NOT NULL,
	id text COLLATE "C" NOT NULL,
	data bytea NOT NULL,
	attempts bigint NOT NULL DEFAULT 0,
	due bigint, -- null once it is delivered
	expires bigint NOT NULL,
	PRIMARY KEY (receiver, type, id)
);
CREATE INDEX toolgate_outbox_due ON toolgate_outbox (receiver, type, due);
CREATE INDEX toolgate_outbox_expires ON toolgate_outbox (expires);

-- Each row of toolgate_ledger now also counts in a daily sum of its owner. See totals.go.

INSERT INTO toolgate_ledger_days
SELECT 2, time - time % 86400000000, owner, model, tool, count(*),
	sum(calls), sum(held), sum(exact), sum(upper_bound), sum(unpriced), sum(saved),
	sum(input_tokens), sum(output_tokens), sum(cache_read_tokens), sum(cache_write_tokens)
FROM toolgate_ledger GROUP BY 2, 3, 4, 5;
