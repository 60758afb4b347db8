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
