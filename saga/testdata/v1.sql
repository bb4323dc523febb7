-- Rows as version 1 writes them. Never change this file.
CREATE TABLE spout_saga_schema (version integer PRIMARY KEY);
INSERT INTO spout_saga_schema VALUES (1);
INSERT INTO spout_sagas VALUES
    ('n', 'seen', '["old"]', false, false, NULL),
    ('n', 'due', '["old"]', false, true, NULL),
    ('n', 'sent', '["old"]', false, false, NULL);
INSERT INTO spout_saga_seen VALUES (x'cab4aff87792a6c461528fca3bbc43c5', 9000000000000);
INSERT INTO spout_saga_timeouts VALUES ('n', 'due', 'bell', 'T1', 1700000000000), ('n', 'sent', 'bell', 'T2', NULL);
INSERT INTO spout_saga_waiting VALUES (1, 'n', 'due',
    '{"topic":"in","key":"ZHVl","value":"IndhaXRlZCI=","headers":[],"offset":3,"time":1700000000000}', 9000000000000);
INSERT INTO spout_saga_outbox VALUES (1, 'n', 'seen',
    '{"topic":"out","key":"aw==","value":"InNlbnQi","headers":[{"key":"c3BvdXQtbWVzc2FnZS1pZA==","value":"bTI="}]}', 0, NULL, NULL);
INSERT INTO spout_sagas VALUES ('n', 'resumed', '["old"]', false, true, NULL);
INSERT INTO spout_saga_waiting VALUES (2, 'n', 'resumed',
    '{"topic":"in","key":"cmVzdW1lZA==","value":"IndhaXRlZCI=","headers":[],"offset":5,"time":1700000000000}', 9000000000000);
