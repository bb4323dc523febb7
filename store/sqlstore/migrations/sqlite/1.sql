CREATE TABLE spout_partitions (
    id              INTEGER PRIMARY KEY AUTOINCREMENT,
    group_name      TEXT    NOT NULL,
    topic           TEXT    NOT NULL,
    kafka_partition INTEGER NOT NULL,
    token           INTEGER NOT NULL,
    UNIQUE (group_name, topic, kafka_partition)
) STRICT;

CREATE TABLE spout_checkpoints (
    partition_id   INTEGER PRIMARY KEY,
    next_offset    INTEGER CHECK (next_offset >= 0), -- null until the first save
    leader_epoch   INTEGER NOT NULL DEFAULT -1,
    topic_id       TEXT    NOT NULL DEFAULT '',
    metadata       TEXT    NOT NULL DEFAULT '',
    started_over   TEXT    NOT NULL DEFAULT '',
    finished_below INTEGER NOT NULL DEFAULT 0 -- the highest next_offset since the last reset
) STRICT;

CREATE TABLE spout_finished (
    partition_id  INTEGER NOT NULL,
    record_offset INTEGER NOT NULL,
    fingerprint   INTEGER NOT NULL,
    PRIMARY KEY (partition_id, record_offset)
) STRICT, WITHOUT ROWID;
