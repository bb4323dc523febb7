-- Times are Unix milliseconds by the database's clock. saga is Options.Name.

-- Every transaction locks its saga's row first, so one that has not started has a row too.
CREATE TABLE spout_sagas (
    saga        text    NOT NULL,
    id          text    NOT NULL,
    state       text,            -- JSON, or null until it starts
    completed   boolean NOT NULL DEFAULT false,
    has_waiting boolean NOT NULL DEFAULT false,
    forget_at   bigint,          -- null while it runs
    PRIMARY KEY (saga, id)
);
CREATE INDEX spout_sagas_forget ON spout_sagas (saga, forget_at) WHERE forget_at IS NOT NULL;

CREATE TABLE spout_saga_seen (
    digest    bytea  PRIMARY KEY, -- of the saga's name and id, and the message's topic and id
    forget_at bigint NOT NULL
);
CREATE INDEX spout_saga_seen_forget ON spout_saga_seen (forget_at);

CREATE TABLE spout_saga_waiting (
    seq        bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    saga       text   NOT NULL,
    id         text   NOT NULL,
    message    text   NOT NULL,
    expires_at bigint NOT NULL
);
CREATE INDEX spout_saga_waiting_id ON spout_saga_waiting (id, saga);
CREATE INDEX spout_saga_waiting_expiry ON spout_saga_waiting (expires_at);

CREATE TABLE spout_saga_timeouts (
    saga   text NOT NULL,
    id     text NOT NULL,
    name   text NOT NULL,
    token  text NOT NULL, -- new each time it is scheduled
    due_at bigint,        -- null once it is on its way through Kafka
    PRIMARY KEY (saga, id, name)
);
CREATE INDEX spout_saga_timeouts_due ON spout_saga_timeouts (due_at) WHERE due_at IS NOT NULL;

CREATE TABLE spout_saga_outbox (
    seq      bigint  GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    saga     text    NOT NULL,
    lane     text    NOT NULL, -- what it keeps order within: the sender's id
    message  text    NOT NULL,
    failures integer NOT NULL DEFAULT 0,
    error    text,
    retry_at bigint
);
CREATE INDEX spout_saga_outbox_retry ON spout_saga_outbox (retry_at) WHERE retry_at IS NOT NULL;

CREATE TABLE spout_saga_leases (
    saga       text   PRIMARY KEY,
    holder     text   NOT NULL,
    expires_at bigint NOT NULL
);
