-- Times are from 1970, in the unit that each comment gives. Money is in nano-dollars.

CREATE TABLE toolgate_format (version bigint NOT NULL);
INSERT INTO toolgate_format VALUES (0);

-- The processes that hold leases. Each renews one row, however many runs it drives.
CREATE TABLE toolgate_drivers (
	id text COLLATE "C" PRIMARY KEY,
	beat bigint NOT NULL -- milliseconds, by the store's clock
);

CREATE TABLE toolgate_runs (
	number bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
	id text COLLATE "C" NOT NULL UNIQUE,
	owner text COLLATE "C" NOT NULL,
	epoch bigint NOT NULL,
	driver text COLLATE "C" NOT NULL, -- empty while the run is free
	records bigint NOT NULL DEFAULT 0,
	summary bytea, -- JSON; lists select by the columns below, which repeat parts of it
	started bigint, -- nanoseconds; null until the first record
	stop text COLLATE "C" NOT NULL DEFAULT '',
	pending bigint NOT NULL DEFAULT 0,
	refused bigint NOT NULL DEFAULT 0,
	search text COLLATE "C" NOT NULL DEFAULT ''
);
CREATE INDEX toolgate_runs_started ON toolgate_runs (started, id, search);
CREATE INDEX toolgate_runs_owner ON toolgate_runs (owner, started, id) WHERE owner <> '';
CREATE INDEX toolgate_runs_stop ON toolgate_runs (stop, started, id);
CREATE INDEX toolgate_runs_pending ON toolgate_runs (started, id) WHERE pending = 1;
CREATE INDEX toolgate_runs_refused ON toolgate_runs (started, id) WHERE refused = 1;

CREATE TABLE toolgate_records (
	run bigint NOT NULL, -- its number
	seq bigint NOT NULL,
	checksum bigint NOT NULL, -- CRC-32 (IEEE) of data
	data bytea NOT NULL,
	PRIMARY KEY (run, seq)
);

-- Sums of the records, for each day (UTC) and, under the lowest possible day, for all time.
CREATE TABLE toolgate_tool_days (
	day bigint NOT NULL,
	tool text COLLATE "C" NOT NULL,
	calls bigint NOT NULL,
	refused bigint NOT NULL,
	errors bigint NOT NULL,
	elapsed bytea, -- a histogram
	PRIMARY KEY (day, tool)
);

CREATE TABLE toolgate_rule_days (
	day bigint NOT NULL,
	tool text COLLATE "C" NOT NULL,
	rule text COLLATE "C" NOT NULL,
	calls bigint NOT NULL,
	PRIMARY KEY (day, tool, rule)
);

CREATE TABLE toolgate_balances (
	name text COLLATE "C" PRIMARY KEY,
	balance bytea -- JSON
);

-- Calls in progress. A row moves to toolgate_ledger when it is settled or expires.
CREATE TABLE toolgate_holds (
	id text COLLATE "C" NOT NULL,
	time bigint NOT NULL, -- microseconds
	state text COLLATE "C" NOT NULL,
	run text COLLATE "C" NOT NULL,
	part text COLLATE "C" NOT NULL,
	owner text COLLATE "C" NOT NULL,
	epoch bigint NOT NULL,
	budgets text COLLATE "C" NOT NULL, -- a name to a line
	model text COLLATE "C" NOT NULL,
	tool text COLLATE "C" NOT NULL,
	reply_id text COLLATE "C" NOT NULL,
	calls bigint NOT NULL,
	held bigint NOT NULL,
	exact bigint NOT NULL,
	upper_bound bigint NOT NULL,
	unpriced bigint NOT NULL,
	saved bigint NOT NULL,
	input_tokens bigint NOT NULL,
	output_tokens bigint NOT NULL,
	cache_read_tokens bigint NOT NULL,
	cache_write_tokens bigint NOT NULL,
	expires bigint, -- milliseconds, by the store's clock; null for never
	PRIMARY KEY (id)
);

CREATE TABLE toolgate_ledger (
	id text COLLATE "C" NOT NULL,
	time bigint NOT NULL, -- microseconds
	state text COLLATE "C" NOT NULL,
	run text COLLATE "C" NOT NULL,
	part text COLLATE "C" NOT NULL,
	owner text COLLATE "C" NOT NULL,
	epoch bigint NOT NULL,
	budgets text COLLATE "C" NOT NULL, -- a name to a line
	model text COLLATE "C" NOT NULL,
	tool text COLLATE "C" NOT NULL,
	reply_id text COLLATE "C" NOT NULL,
	calls bigint NOT NULL,
	held bigint NOT NULL,
	exact bigint NOT NULL,
	upper_bound bigint NOT NULL,
	unpriced bigint NOT NULL,
	saved bigint NOT NULL,
	input_tokens bigint NOT NULL,
	output_tokens bigint NOT NULL,
	cache_read_tokens bigint NOT NULL,
	cache_write_tokens bigint NOT NULL,
	PRIMARY KEY (id)
);
CREATE INDEX toolgate_ledger_time ON toolgate_ledger (time, id);
CREATE INDEX toolgate_ledger_run ON toolgate_ledger (run, time, id) WHERE run <> '';
CREATE INDEX toolgate_ledger_owner ON toolgate_ledger (owner, time, id) WHERE owner <> '';

-- Sums of toolgate_ledger for each day (UTC). Each row counts twice: with by_budget at 1 under
-- its budgets, and at 0 under none, so that a budget for each customer slows no other total.
CREATE TABLE toolgate_ledger_days (
	by_budget bigint NOT NULL,
	time bigint NOT NULL, -- of midnight, in microseconds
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
	cache_write_tokens bigint NOT NULL,
	PRIMARY KEY (by_budget, time, budgets, model, tool)
);
