-- What format 2 adds to the dump of format 1.
CREATE TABLE toolgate_keys (
	name text COLLATE "C" PRIMARY KEY,
	hash text COLLATE "C" NOT NULL UNIQUE,
	settings bytea NOT NULL,
	paced bigint NOT NULL DEFAULT 0
);
CREATE TABLE toolgate_deliveries (
	run text COLLATE "C" NOT NULL,
	seq bigint NOT NULL,
	owner text COLLATE "C" NOT NULL,
	anchor text COLLATE "C" NOT NULL,
	hides bigint NOT NULL,
	expires bigint NOT NULL,
	data bytea,
	PRIMARY KEY (run, seq)
);
CREATE INDEX toolgate_deliveries_anchor ON toolgate_deliveries (anchor, owner, expires);
CREATE INDEX toolgate_deliveries_expires ON toolgate_deliveries (expires);
INSERT INTO toolgate_keys VALUES ('shop', '5ccdbed3550a46c9b7e7ea344bc66e79913751ae416f3bfb694663c06e26f9ac', '{"name":"shop","created":"2027-01-02T10:17:59Z","budget":{"name":"key:shop","day":"5.00","total":"20.00"},"requests_per_minute":600,"models":["claude-sonnet-*"],"context":{"region":"eu"},"header_context":["customer"]}', 0);
INSERT INTO toolgate_deliveries VALUES ('shop:x', 1, 'shop', 'toolu_1', 1, 4102444800000, '{"tool":"get_order","input":{"id":"A"}}');
UPDATE toolgate_format SET version = 2;
