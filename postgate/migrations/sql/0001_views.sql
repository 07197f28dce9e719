-- `posts`, `turns` and `attempts` are the documented way to ask the database. Later versions only
-- add columns. `post_rows` and `turn_rows` also have the stored values, which indexes can find.

CREATE STATISTICS postgate.posts_by_state_and_kind (mcv) ON state, kind FROM postgate.post_states;

CREATE VIEW postgate.post_rows AS
SELECT p.id, c.tenant, c.channel, c.chat, p.thread, p.turn_id, t.sender,
       CASE WHEN p.kind <> 'answer' OR t.id IS NULL THEN p.kind
            WHEN t.post_id IS DISTINCT FROM p.id THEN 'commentary'
            WHEN t.outcome IN ('stopped', 'failed') THEN 'fragment'
            ELSE 'answer' END AS kind,
       CASE WHEN p.state = 'pending' AND (w.paused OR w.not_before IS NOT NULL) THEN 'waiting'
            ELSE p.state END AS state,
       CASE WHEN p.settled_at IS NOT NULL THEN p.reason
            WHEN w.paused THEN 'its channel is paused'
            WHEN p.state = 'pending' AND w.not_before IS NOT NULL THEN 'flood control'
            ELSE p.reason END AS reason,
       CASE WHEN p.settled_at IS NULL THEN w.not_before END AS not_before,
       p.in_doubt, p.possible_repeat, p.receipt, p.attempts, p.message_ids, p.irremovable,
       p.opened_at, p.due_at, p.retry_at, p.settled_at, p.chat_id,
       p.state AS stored_state, p.kind AS stored_kind
FROM postgate.post_states p
JOIN postgate.chats c ON c.id = p.chat_id
LEFT JOIN postgate.turn_states t ON t.id = p.turn_id
-- What concerns a whole channel is recorded in a stream that has no account.
LEFT JOIN postgate.chats whole
    ON whole.channel = c.channel AND whole.chat = c.channel AND whole.account = ''
CROSS JOIN LATERAL (
    SELECT coalesce(whole.head ? 'paused_at', false) AS paused,
           CASE WHEN greatest(c.not_before, whole.not_before) > (SELECT to_timestamp(postgate.clock()))
                THEN greatest(c.not_before, whole.not_before) END AS not_before
) w;

CREATE VIEW postgate.turn_rows AS
SELECT t.id, c.tenant, c.channel, c.chat, t.thread, t.sender, t.agent, t.runs, t.outcome, t.cause,
       t.post_id, p.state AS post_state,
       coalesce(t.outcome = 'answered' AND p.state = 'delivered', false) AS delivered,
       t.received_at, t.started_at, t.ended_at,
       CASE WHEN t.outcome = 'answered' AND p.state = 'delivered' THEN p.settled_at END
           AS delivered_at,
       t.chat_id, p.stored_state
FROM postgate.turn_states t
JOIN postgate.chats c ON c.id = t.chat_id
LEFT JOIN postgate.post_rows p ON p.id = t.post_id;

CREATE VIEW postgate.posts AS
SELECT id, tenant, channel, chat, thread, turn_id, sender, kind, state, reason, not_before,
       in_doubt, possible_repeat, receipt, attempts, message_ids, irremovable,
       opened_at, due_at, retry_at, settled_at, chat_id
FROM postgate.post_rows;

CREATE VIEW postgate.turns AS
SELECT id, tenant, channel, chat, thread, sender, agent, runs, outcome, cause, post_id, post_state,
       delivered, received_at, started_at, ended_at, delivered_at, chat_id
FROM postgate.turn_rows;

CREATE VIEW postgate.attempts AS
SELECT p.id AS post_id, p.turn_id, c.tenant, c.channel, c.chat,
       (started.data ->> 'number')::int AS number,
       started.data ->> 'action' AS action,
       coalesce((started.data ->> 'part')::int, 0) AS part,
       coalesce(started.data ->> 'trigger', 'due') AS trigger,
       ended.data -> 'result' ->> 'is' AS outcome,
       coalesce(ended.data -> 'result' ->> 'detail', '') AS detail,
       coalesce(ended.data -> 'result' ->> 'message_id', started.data ->> 'message_id') AS message_id,
       nullif((ended.data -> 'result' ->> 'wait_s')::float8, 0) AS wait_s,
       started.at AS started_at, ended.at AS ended_at,
       to_timestamp(nullif((ended.data ->> 'retry_at')::float8, 0)) AS retry_at
FROM postgate.post_states p
JOIN postgate.chats c ON c.id = p.chat_id
JOIN postgate.events started
    ON started.chat_id = p.chat_id AND started.subject = p.id COLLATE "default"
   AND started.type = 'AttemptStarted'
LEFT JOIN LATERAL (
    SELECT e.at, e.data FROM postgate.events e
    WHERE e.chat_id = p.chat_id AND e.subject = started.subject AND e.seq > started.seq
      AND e.type = 'AttemptEnded'
    ORDER BY e.seq LIMIT 1
) ended ON true;
