-- The hot path lives in functions because Postgres keeps their plans per connection: they are as
-- cheap as prepared statements, yet work behind a transaction pooler. Their settings keep a plan
-- that was made while a table was empty from scanning it once it is large. For the same reason,
-- OFFSET 0 fixes the order of a join, and a subject is given as a range: only the index by subject
-- can then deliver the order that is asked for.

-- The one clock for waits and deadlines, in Unix time.
CREATE FUNCTION postgate.clock() RETURNS float8
LANGUAGE sql RETURN extract(epoch FROM clock_timestamp());

-- Writes the rows that projections/rows.py computed, except those of the chats in `lost`.
CREATE FUNCTION postgate.project(batch jsonb, lost uuid[]) RETURNS void
LANGUAGE plpgsql SET enable_seqscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    IF batch ? 'turns' THEN
        INSERT INTO postgate.turn_states
        SELECT r.id, r.chat_id, r.thread, r.position, r.agent, r.sender, r.messages, r.runs,
               r.used_tools, r.outcome, r.cause, r.post_id,
               to_timestamp(r.received_at), to_timestamp(r.started_at), to_timestamp(r.ended_at)
        FROM jsonb_to_recordset(batch -> 'turns') AS r(
            id text, chat_id uuid, thread text, position bigint, agent text, sender text,
            messages bigint[], runs int, used_tools bool, outcome text, cause text, post_id text,
            received_at float8, started_at float8, ended_at float8)
        WHERE r.chat_id <> ALL (lost)
        ON CONFLICT (id) DO UPDATE SET
            runs = excluded.runs, used_tools = excluded.used_tools, outcome = excluded.outcome,
            cause = excluded.cause, post_id = excluded.post_id, ended_at = excluded.ended_at;
    END IF;
    IF batch ? 'posts' THEN
        INSERT INTO postgate.post_states
        SELECT r.id, r.chat_id, r.thread, r.turn_id, r.kind, r.state, r.reason, r.in_doubt,
               r.possible_repeat, r.receipt, r.attempts, r.message_ids, r.irremovable,
               to_timestamp(r.opened_at), to_timestamp(r.due_at), to_timestamp(r.retry_at),
               to_timestamp(r.settled_at)
        FROM jsonb_to_recordset(batch -> 'posts') AS r(
            id text, chat_id uuid, thread text, turn_id text, kind text, state text, reason text,
            in_doubt bool, possible_repeat bool, receipt text, attempts int, message_ids text[],
            irremovable text[], opened_at float8, due_at float8, retry_at float8, settled_at float8)
        WHERE r.chat_id <> ALL (lost)
        ON CONFLICT (id) DO UPDATE SET
            state = excluded.state, reason = excluded.reason, in_doubt = excluded.in_doubt,
            possible_repeat = excluded.possible_repeat, receipt = excluded.receipt,
            attempts = excluded.attempts, message_ids = excluded.message_ids,
            irremovable = excluded.irremovable, due_at = excluded.due_at,
            retry_at = excluded.retry_at, settled_at = excluded.settled_at;
    END IF;
    IF batch ? 'outbox' THEN
        WITH r AS (
            SELECT * FROM jsonb_to_recordset(batch -> 'outbox')
                AS r(post_id text, chat_id uuid, queued_at float8, position bigint)
            WHERE r.chat_id <> ALL (lost)
        ), done AS (
            DELETE FROM postgate.outbox
            WHERE post_id = ANY (ARRAY(SELECT post_id FROM r WHERE queued_at IS NULL))
        )
        INSERT INTO postgate.outbox SELECT * FROM r WHERE queued_at IS NOT NULL
        ON CONFLICT (post_id) DO UPDATE SET
            queued_at = excluded.queued_at, position = excluded.position;
    END IF;
END $$;

-- Appends to every chat that is still at the version that its writer read, and names the others.
CREATE FUNCTION postgate.commit_chats(batch jsonb) RETURNS json
LANGUAGE plpgsql SET enable_seqscan = off SET enable_hashjoin = off SET enable_mergejoin = off
SET jit = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    writer bigint := batch -> 'epoch';
    commit_id bigint := batch -> 'id';
    event_format smallint := batch -> 'format';
    lost uuid[] := '{}';
    replanned uuid[];
    settling text[];
BEGIN
    IF writer <> 0 AND (NOT EXISTS (SELECT FROM postgate.processes WHERE epoch = writer)
                        OR EXISTS (SELECT FROM postgate.unverified)) THEN
        RETURN json_build_object('fenced', true, 'lost', lost);
    END IF;
    IF batch -> 'keys' <> '[]' THEN
        lost := ARRAY(
            SELECT r.chat_id
            FROM jsonb_to_recordset(batch -> 'keys') AS r(chat_id uuid, kind text, identity text)
            WHERE EXISTS (
                SELECT FROM postgate.keys k
                WHERE (k.chat_id, k.kind, k.identity) = (r.chat_id, r.kind, r.identity) OFFSET 0));
    END IF;

    WITH asked AS (
        SELECT r.*, to_timestamp((r.head ->> 'not_before')::float8) AS not_before
        FROM jsonb_to_recordset(batch -> 'chats') AS r(
            id uuid, account text, chat text, channel text, tenant text, version bigint,
            seq bigint, at float8, head jsonb, lane jsonb, replan bool)
    ), locked AS (
        -- A chat that someone else is committing to is skipped, so it delays no other.
        SELECT a.* FROM asked a, LATERAL (
            SELECT FROM postgate.chats c WHERE c.id = a.id AND c.version = a.version
            FOR UPDATE SKIP LOCKED) c
        WHERE a.id <> ALL (lost)
    ), updated AS (
        UPDATE postgate.chats c
        SET version = c.version + 1, seq = a.seq, at = to_timestamp(a.at), head = a.head,
            not_before = a.not_before, lane = a.lane, channel = a.channel, tenant = a.tenant
        FROM locked a WHERE c.id = a.id
        RETURNING c.id, a.replan
    ), inserted AS (
        INSERT INTO postgate.chats
        SELECT id, account, chat, channel, tenant, 1, seq, to_timestamp(at), head, not_before, lane
        FROM asked WHERE version = 0 AND id <> ALL (lost) ORDER BY id
        ON CONFLICT DO NOTHING
        RETURNING id
    )
    SELECT ARRAY(SELECT id FROM asked EXCEPT SELECT id FROM updated EXCEPT SELECT id FROM inserted),
           ARRAY(SELECT id FROM updated WHERE replan)
    INTO lost, replanned;

    WITH r AS (
        SELECT * FROM jsonb_to_recordset(batch -> 'events')
            AS r(chat_id uuid, seq bigint, at float8, subject text, data jsonb, body jsonb)
        WHERE r.chat_id <> ALL (lost)
    ), bodies AS (
        INSERT INTO postgate.contents SELECT chat_id, seq, body FROM r WHERE body IS NOT NULL
    )
    INSERT INTO postgate.events
    SELECT chat_id, seq, to_timestamp(at), data ->> 'type', event_format, subject, commit_id, data
    FROM r;

    IF batch -> 'keys' <> '[]' THEN
        INSERT INTO postgate.keys
        SELECT r.chat_id, r.kind, r.identity, r.seq, r.account, to_timestamp(r.at)
        FROM jsonb_to_recordset(batch -> 'keys')
            AS r(chat_id uuid, kind text, identity text, seq bigint, account text, at float8)
        WHERE r.chat_id <> ALL (lost);
    END IF;

    DELETE FROM postgate.agenda WHERE chat_id = ANY (replanned);
    IF batch -> 'agenda' <> '[]' THEN
        INSERT INTO postgate.agenda
        SELECT * FROM jsonb_to_recordset(batch -> 'agenda')
            AS r(chat_id uuid, queue text, owner bigint, account text, due_at float8, size int)
        WHERE r.chat_id <> ALL (lost);
    END IF;

    -- Here and not in `project`, so that a rebuild calls nobody back.
    IF EXISTS (SELECT FROM postgate.callbacks) THEN
        settling := postgate.settling(batch -> 'rows', lost);
    END IF;
    PERFORM postgate.project(batch -> 'rows', lost);
    IF settling <> '{}' THEN
        PERFORM postgate.call_back(settling);
    END IF;
    RETURN json_build_object('fenced', false, 'lost', lost);
END $$;

-- For a commit whose reply was lost. Raising the versions first waits for that commit if it is
-- still running, and shuts it out if it is yet to arrive.
CREATE FUNCTION postgate.settle_commit(batch jsonb) RETURNS json LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO postgate.chats AS c
    SELECT id, account, chat, channel, tenant, 1, 0, to_timestamp(0), '{}', NULL, '{}'
    FROM jsonb_to_recordset(batch -> 'chats')
        AS r(id uuid, account text, chat text, channel text, tenant text)
    ORDER BY id
    ON CONFLICT (id) DO UPDATE SET version = c.version + 1;

    RETURN json_build_object('fenced', false, 'lost', ARRAY(
        SELECT r.id FROM jsonb_to_recordset(batch -> 'chats') AS r(id uuid, seq bigint)
        WHERE NOT EXISTS (
            SELECT FROM postgate.events e
            WHERE e.chat_id = r.id AND e.seq = r.seq AND e.commit_id = (batch -> 'id')::bigint)));
END $$;

-- For each chat: its head, and the events of its unfinished work that the reader has not seen.
-- Its outbox is read until there is no more `room`, or up to the first post that is not due soon.
CREATE FUNCTION postgate.load_chats(batch jsonb) RETURNS json
LANGUAGE plpgsql STABLE SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off
SET jit = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    now float8 := postgate.clock();
BEGIN
    RETURN (
        SELECT coalesce(json_agg(json_build_object(
            'id', c.id, 'version', c.version, 'seq', c.seq, 'at', extract(epoch FROM c.at),
            'head', c.head, 'lane', c.lane, 'subjects', s.names,
            'horizon', CASE WHEN cardinality(o.ids) = r.room OR o.last > t.soon
                            THEN o.places[cardinality(o.ids)] END,
            'taken', ARRAY(
                SELECT json_build_array(k.kind, k.identity, coalesce(e.subject, ''))
                FROM jsonb_to_recordset(r.keys) AS asked(kind text, identity text), LATERAL (
                    SELECT * FROM postgate.keys k
                    WHERE (k.chat_id, k.kind, k.identity) = (c.id, asked.kind, asked.identity)
                    OFFSET 0) k
                LEFT JOIN LATERAL (
                    SELECT subject FROM postgate.events WHERE chat_id = c.id AND seq = k.seq
                    OFFSET 0) e ON true),
            'records', ARRAY(
                SELECT json_build_object(
                    'seq', e.seq, 'at', extract(epoch FROM e.at), 'event', e.data,
                    'body', coalesce((
                        SELECT body FROM postgate.contents t
                        WHERE t.chat_id = c.id AND t.seq = e.seq), '{}'))
                FROM unnest(s.names) AS name, LATERAL (
                    SELECT * FROM postgate.events e
                    WHERE e.chat_id = c.id AND e.subject <= name AND (e.subject, e.seq)
                        > (name, CASE WHEN name = ANY (r.known) THEN r.seq ELSE 0 END)
                    ORDER BY e.subject, e.seq OFFSET 0) e)
        )), '[]')
        FROM jsonb_to_recordset(batch)
            AS r(id uuid, seq bigint, known text[], wanted text[], keys jsonb, room int, soon_s float8),
        LATERAL (SELECT * FROM postgate.chats WHERE id = r.id OFFSET 0) c,
        LATERAL (SELECT greatest(now, extract(epoch FROM c.at)) + r.soon_s AS soon) t,
        LATERAL (
            SELECT array_agg(post_id) AS ids, max(queued_at) AS last,
                   array_agg(json_build_array(queued_at, position)) AS places
            FROM (
                SELECT *, lag(queued_at, 1, 0) OVER (ORDER BY queued_at, position) AS previous
                FROM postgate.outbox WHERE chat_id = c.id
                ORDER BY queued_at, position LIMIT r.room) queued
            WHERE previous <= t.soon
        ) o,
        LATERAL (
            SELECT ARRAY(
                SELECT unnest(r.known || r.wanted || (o.ids COLLATE "default"))
                UNION SELECT jsonb_path_query(c.head, 'lax $.threads.*.turn') #>> '{}') AS names
            OFFSET 0
        ) s);
END $$;

-- For each turn about to run: its messages, and earlier turns, newest first, up to a budget.
CREATE FUNCTION postgate.read_history(batch jsonb) RETURNS json
LANGUAGE plpgsql STABLE SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off
SET jit = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    asked record;
    turn record;
    turns json[];
    spent bigint;
    seen bigint[];  -- first messages, which a turn shares with its retries
    answers json[] := '{}';
BEGIN
    FOR asked IN SELECT * FROM jsonb_to_recordset(batch)
        AS r(chat_id uuid, thread text, after bigint, upto bigint, budget bigint)
    LOOP
        turns := '{}';
        spent := 0;
        seen := '{}';
        FOR turn IN
            SELECT t.position, t.messages[1] AS first, t.outcome, said.*, answer.*
            FROM postgate.turn_states t,
            LATERAL (
                SELECT coalesce(json_agg(json_build_object(
                           'seq', e.seq, 'event', e.data, 'body', b.body,
                           'transcripts', CASE WHEN b.body ? 'files' THEN ARRAY(
                               SELECT transcript FROM postgate.files f
                               WHERE f.chat_id = t.chat_id AND f.seq = e.seq
                                 AND transcript IS NOT NULL) ELSE '{}' END)), '[]') AS messages,
                       coalesce(sum(length(b.body ->> 'text')), 0) AS asked_chars
                FROM unnest(t.messages) AS m(seq),
                LATERAL (SELECT * FROM postgate.events WHERE (chat_id, seq) = (t.chat_id, m.seq) OFFSET 0) e,
                LATERAL (SELECT * FROM postgate.contents WHERE (chat_id, seq) = (t.chat_id, m.seq) OFFSET 0) b
            ) said,
            LATERAL (
                SELECT CASE WHEN t.outcome IN ('answered', 'stopped')
                            THEN postgate.text_of(t.chat_id, t.post_id) END AS answer
                OFFSET 0
            ) answer
            WHERE t.chat_id = asked.chat_id AND t.thread = asked.thread
              AND t.position > asked.after AND t.position <= asked.upto
            ORDER BY t.position DESC
        LOOP
            CONTINUE WHEN turn.first = ANY (seen);
            seen := seen || turn.first;
            turns := turns || json_build_object(
                'outcome', turn.outcome, 'messages', turn.messages, 'answer', turn.answer);
            IF turn.position < asked.upto THEN
                spent := spent + greatest(1, turn.asked_chars + coalesce(length(turn.answer), 0));
            END IF;
            EXIT WHEN spent > asked.budget OR asked.budget = 0;
        END LOOP;
        answers := answers || to_json(turns);
    END LOOP;
    RETURN to_json(answers);
END $$;

-- The newest text of a post: each revision either appends to the last or starts afresh.
CREATE FUNCTION postgate.text_of(chat uuid, post text) RETURNS text
LANGUAGE plpgsql STABLE STRICT SET enable_seqscan = off SET enable_sort = off SET jit = off
SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    name text COLLATE "default" := post;
    revision record;
    chunks text[] := '{}';
BEGIN
    FOR revision IN
        SELECT e.data ? 'keep' AS appends, (
            SELECT body ->> 'text' FROM postgate.contents b WHERE b.chat_id = chat AND b.seq = e.seq
        ) AS added
        FROM postgate.events e
        WHERE e.chat_id = chat AND e.subject BETWEEN name AND name AND e.type = 'PostRevised'
        ORDER BY e.subject DESC, e.seq DESC
    LOOP
        chunks := array_prepend(revision.added, chunks);
        EXIT WHEN NOT revision.appends;
    END LOOP;
    RETURN array_to_string(chunks, '');
END $$;
