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
