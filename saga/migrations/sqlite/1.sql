-- The tables are explained in ../postgres/1.sql. AUTOINCREMENT never uses a
-- number twice, so a publisher that was frozen cannot delete a newer message.
CREATE TABLE spout_sagas (
    saga        TEXT    NOT NULL,
    id          TEXT    NOT NULL,
    state       TEXT,
    completed   INTEGER NOT NULL DEFAULT false,
    has_waiting INTEGER NOT NULL DEFAULT false,
    forget_at   INTEGER,
    PRIMARY KEY (saga, id)
) STRICT;
CREATE INDEX spout_sagas_forget ON spout_sagas (saga, forget_at) WHERE forget_at IS NOT NULL;

CREATE TABLE spout_saga_seen (
    digest    BLOB    PRIMARY KEY,
    forget_at INTEGER NOT NULL
) STRICT;
CREATE INDEX spout_saga_seen_forget ON spout_saga_seen (forget_at);

CREATE TABLE spout_saga_waiting (
    seq        INTEGER PRIMARY KEY AUTOINCREMENT,
    saga       TEXT    NOT NULL,
    id         TEXT    NOT NULL,
    message    TEXT    NOT NULL,
    expires_at INTEGER NOT NULL
) STRICT;
CREATE INDEX spout_saga_waiting_id ON spout_saga_waiting (id, saga);
CREATE INDEX spout_saga_waiting_expiry ON spout_saga_waiting (expires_at);

CREATE TABLE spout_saga_timeouts (
    saga   TEXT    NOT NULL,
    id     TEXT    NOT NULL,
    name   TEXT    NOT NULL,
    token  TEXT    NOT NULL,
    due_at INTEGER,
    PRIMARY KEY (saga, id, name)
) STRICT;
CREATE INDEX spout_saga_timeouts_due ON spout_saga_timeouts (due_at) WHERE due_at IS NOT NULL;

CREATE TABLE spout_saga_outbox (
    seq      INTEGER PRIMARY KEY AUTOINCREMENT,
    saga     TEXT    NOT NULL,
    lane     TEXT    NOT NULL,
    message  TEXT    NOT NULL,
    failures INTEGER NOT NULL DEFAULT 0,
    error    TEXT,
    retry_at INTEGER
) STRICT;
CREATE INDEX spout_saga_outbox_retry ON spout_saga_outbox (retry_at) WHERE retry_at IS NOT NULL;

CREATE TABLE spout_saga_leases (
    saga       TEXT    PRIMARY KEY,
    holder     TEXT    NOT NULL,
    expires_at INTEGER NOT NULL
) STRICT;
