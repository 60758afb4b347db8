-- Each row of toolgate_ledger now also counts in a daily sum of its owner. See totals.go.

INSERT INTO toolgate_ledger_days
SELECT 2, time - time % 86400000000, owner, model, tool, count(*),
	sum(calls), sum(held), sum(exact), sum(upper_bound), sum(unpriced), sum(saved),
	sum(input_tokens), sum(output_tokens), sum(cache_read_tokens), sum(cache_write_tokens)
FROM toolgate_ledger GROUP BY 2, 3, 4, 5;
