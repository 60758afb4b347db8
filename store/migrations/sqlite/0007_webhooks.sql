-- Events on their way to webhooks. See outbox.go. Times are the store's, in milliseconds.

CREATE TABLE toolgate_subscriptions (
	type TEXT NOT NULL,
	receiver TEXT NOT NULL,
	expires INTEGER NOT NULL,
	PRIMARY KEY (type, receiver)
) STRICT, WITHOUT ROWID;

CREATE TABLE toolgate_outbox (
	receiver TEXT NOT NULL,
	type TEXT NOT NULL,
	id TEXT NOT NULL,
	data BLOB NOT NULL,
	attempts INTEGER NOT NULL DEFAULT 0,
	due INTEGER, -- null once it is delivered
	expires INTEGER NOT NULL,
	PRIMARY KEY (receiver, type, id)
) STRICT;
CREATE INDEX toolgate_outbox_due ON toolgate_outbox (receiver, type, due);
CREATE INDEX toolgate_outbox_expires ON toolgate_outbox (expires);
