-- Version 1 of the tables, with a checkpoint and two finished records. Never change this file.
CREATE TABLE spout_schema (version integer PRIMARY KEY);
CREATE TABLE spout_partitions (
    id              integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    group_name      text    NOT NULL,
    topic           text    NOT NULL,
    kafka_partition integer NOT NULL,
    token           bigint  NOT NULL,
    UNIQUE (group_name, topic, kafka_partition)
);

CREATE TABLE spout_checkpoints (
    partition_id   integer PRIMARY KEY,
    next_offset    bigint  CHECK (next_offset >= 0), -- null until the first save
    leader_epoch   integer NOT NULL DEFAULT -1,
    topic_id       text    NOT NULL DEFAULT '',
    metadata       text    NOT NULL DEFAULT '',
    started_over   text    NOT NULL DEFAULT '',
    finished_below bigint  NOT NULL DEFAULT 0 -- the highest next_offset since the last reset
);

CREATE TABLE spout_finished (
    partition_id  integer NOT NULL,
    record_offset bigint  NOT NULL,
    fingerprint   bigint  NOT NULL,
    PRIMARY KEY (partition_id, record_offset)
);

CREATE FUNCTION spout_enter(partition_id integer, claim_token bigint, idle_ms bigint)
RETURNS integer LANGUAGE plpgsql AS $$
DECLARE
    unused text; -- an assignment is much cheaper than PERFORM
BEGIN
    unused := set_config('idle_in_transaction_session_timeout', idle_ms::text, true);
    -- A commit that a crash could undo must not be taken for a finished record.
    IF current_setting('synchronous_commit') = 'off' THEN
        unused := set_config('synchronous_commit', 'on', true);
    END IF;
    unused := pg_advisory_xact_lock_shared('spout_partitions'::regclass::integer, partition_id);

    -- The token is read once the lock is held. Above READ COMMITTED only a row
    -- lock sees past the transaction's snapshot.
    IF current_setting('transaction_isolation') = 'read committed' THEN
        PERFORM FROM spout_partitions WHERE id = partition_id AND token = claim_token;
    ELSE
        PERFORM FROM spout_partitions WHERE id = partition_id AND token = claim_token FOR SHARE;
    END IF;
    RETURN CASE WHEN FOUND THEN partition_id END;
END
$$;

INSERT INTO spout_schema VALUES (1);
INSERT INTO spout_partitions (group_name, topic, kafka_partition, token) VALUES ('billing', 'orders', 2, 42);
INSERT INTO spout_checkpoints VALUES (1, 1234, 7, '000102030405060708090a0b0c0d0e0f', 'spout1:sample', 'first', 1234);
INSERT INTO spout_finished VALUES (1, 1236, 11), (1, 1240, 12);
