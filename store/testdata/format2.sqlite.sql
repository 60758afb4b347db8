-- What format 2 adds to the dump of format 1.
CREATE TABLE toolgate_keys (
	name TEXT PRIMARY KEY,
	hash TEXT NOT NULL UNIQUE,
	settings BLOB NOT NULL,
	paced INTEGER NOT NULL DEFAULT 0
) STRICT, WITHOUT ROWID;
CREATE TABLE toolgate_deliveries (
	run TEXT NOT NULL,
	seq INTEGER NOT NULL,
	owner TEXT NOT NULL,
	anchor TEXT NOT NULL,
	hides INTEGER NOT NULL,
	expires INTEGER NOT NULL,
	data BLOB,
	PRIMARY KEY (run, seq)
) STRICT, WITHOUT ROWID;
CREATE INDEX toolgate_deliveries_anchor ON toolgate_deliveries (anchor, owner, expires);
CREATE INDEX toolgate_deliveries_expires ON toolgate_deliveries (expires);
INSERT INTO toolgate_keys VALUES ('shop', '5ccdbed3550a46c9b7e7ea344bc66e79913751ae416f3bfb694663c06e26f9ac', CAST('{"name":"shop","created":"2027-01-02T10:17:59Z","budget":{"name":"key:shop","day":"5.00","total":"20.00"},"requests_per_minute":600,"models":["claude-sonnet-*"],"context":{"region":"eu"},"header_context":["customer"]}' AS BLOB), 0);
INSERT INTO toolgate_deliveries VALUES ('shop:x', 1, 'shop', 'toolu_1', 1, 4102444800000, CAST('{"tool":"get_order","input":{"id":"A"}}' AS BLOB));
PRAGMA user_version = 2;
