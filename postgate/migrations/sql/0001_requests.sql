-- What other programs want sent. They only add rows here; a gateway moves them into the log.

-- The one place where a request is checked and keyed. It answers {"id"} or {"problem", "message"}
-- and raises nothing, so a refusal spoils neither a batch nor the caller's transaction.
CREATE FUNCTION postgate.admit_request(request jsonb, OUT answer json, OUT to_add postgate.requests)
LANGUAGE plpgsql AS $$
DECLARE
    r postgate.requests;
    address text := request ->> 'to';
    asker text := request ->> 'tenant';
    given_key text := request ->> 'key';
    delay_s float8 := request ->> 'delay_s';
    content bytea;
    earlier postgate.request_keys;
    problem text;
BEGIN
    r.channel := split_part(address, ':', 1);
    r.chat := substr(address, length(r.channel) + 2);
    r.thread := coalesce(request ->> 'thread', '');
    r.text := coalesce(request ->> 'text', '');
    IF r.text !~ '[^\s\u001c-\u001f\u0085\u00a0\u1680\u2000-\u200b\u2028\u2029\u202f\u205f\u3000]'
    THEN
        r.text := '';
    END IF;
    r.files := coalesce(request -> 'files', '[]');
    r.due_at := coalesce((request ->> 'at')::timestamptz, now() + delay_s * interval '1 s');
    r.revises := request ->> 'revises';
    problem := CASE
        WHEN r.channel = '' OR r.chat = '' OR coalesce(address, r.revises) IS NULL
            THEN 'The address must look like CHANNEL:CHAT.'
        WHEN length(r.chat) > 500 OR length(r.thread) > 500
            THEN 'A chat or thread has at most 500 characters.'
        WHEN length(given_key) NOT BETWEEN 1 AND 255 THEN 'A key has 1 to 255 characters.'
        WHEN length(r.text) > 1000000 THEN 'The text is longer than 1,000,000 characters.'
        WHEN r.files = '[]' AND r.text = '' THEN 'The text is blank.'
        WHEN r.revises IS NOT NULL AND (r.thread <> '' OR r.due_at IS NOT NULL)
            THEN 'A revision changes only the text, not the thread or the time.'
        WHEN r.due_at NOT BETWEEN '2000-01-01Z' AND now() + interval '5 years'
            THEN 'The time must be after the year 2000 and at most five years ahead.'
    END;
    IF problem IS NOT NULL THEN
        answer := json_build_object('problem', 'invalid', 'message', problem);
        RETURN;
    END IF;

    IF r.revises IS NOT NULL THEN
        -- One statement, so that a request is seen on one side or the other of its move.
        SELECT m.tenant, m.channel, m.chat, m.thread INTO r.tenant, r.channel, r.chat, r.thread
        FROM (
            SELECT q.tenant, q.channel, q.chat, q.thread FROM postgate.requests q
            WHERE q.id = r.revises AND q.revises IS NULL AND q.text <> ''
            UNION ALL
            SELECT c.tenant, c.channel, c.chat, p.thread
            FROM postgate.post_states p JOIN postgate.chats c ON c.id = p.chat_id
            WHERE p.id = r.revises AND p.kind = 'message' AND (
                SELECT b.body ->> 'file' IS NULL
                FROM postgate.events e JOIN postgate.contents b USING (chat_id, seq)
                WHERE e.chat_id = p.chat_id AND e.subject = p.id COLLATE "default"
                ORDER BY e.seq LIMIT 1)
        ) m JOIN postgate.channels c ON c.name = m.channel AND c.tenant = m.tenant
        WHERE m.tenant = coalesce(asker, m.tenant)
          AND (address IS NULL OR address = m.channel || ':' || m.chat);
        problem := format('No text message that was sent%s has the id %L.',
                          ' to ' || left(address, 80), left(r.revises, 80));
    ELSE
        SELECT c.tenant INTO r.tenant FROM postgate.channels c
        WHERE c.name = r.channel AND c.tenant = coalesce(asker, c.tenant);
    END IF;
    IF NOT FOUND THEN
        answer := json_build_object('problem', 'unknown', 'message', coalesce(problem, (
            SELECT format('There is no channel %L. ', left(r.channel, 80)) || coalesce(
                'Choose from: ' || string_agg(name, ', ' ORDER BY name) || '.',
                'A channel is known once a gateway has started with it.')
            FROM postgate.channels WHERE tenant = coalesce(asker, tenant))));
        RETURN;
    END IF;

    r.id := postgate.new_post_id();
    IF given_key IS NOT NULL THEN
        -- A delay counts as written, or "in ten minutes" would differ each time it is asked.
        content := sha256(convert_to(jsonb_build_array(
            r.channel, r.chat, r.thread, r.text, r.revises, request -> 'files_digest',
            coalesce(delay_s, extract(epoch FROM r.due_at)))::text, 'UTF8'));
        INSERT INTO postgate.request_keys
        VALUES (r.tenant, given_key, content, coalesce(r.revises, r.id), now())
        ON CONFLICT DO NOTHING;
        IF NOT FOUND THEN
            SELECT * INTO earlier FROM postgate.request_keys k
            WHERE k.tenant = r.tenant AND k.key = given_key;
            answer := CASE WHEN earlier.digest = content
                THEN json_build_object('id', earlier.post_id, 'repeated', true)
                ELSE json_build_object('problem', 'conflict', 'message', format(
                    'The key %L was used for other content, in %s.', given_key, earlier.post_id))
            END;
            RETURN;
        END IF;
    END IF;
    answer := json_build_object('id', coalesce(r.revises, r.id));
    to_add := r;
END $$;

-- An answer for each request. They are added in their order, and in one statement, which is cheaper.
CREATE FUNCTION postgate.add_requests(batch jsonb) RETURNS json LANGUAGE plpgsql AS $$
DECLARE
    answers json;
BEGIN
    WITH admitted AS MATERIALIZED (
        SELECT postgate.admit_request(request) AS a FROM jsonb_array_elements(batch) request
    ), added AS (
        INSERT INTO postgate.requests (id, tenant, channel, chat, thread, text, files, due_at, revises)
        SELECT id, tenant, channel, chat, thread, text, files, due_at, revises
        FROM (SELECT (a).to_add.* FROM admitted) r WHERE id IS NOT NULL
    )
    SELECT json_agg((a).answer) INTO answers FROM admitted;
    RETURN answers;
END $$;

-- One request with the owner's rights, so a role that may call it needs none on the tables.
-- Files are left out: such a role could name other people's.
CREATE FUNCTION postgate.try_send(request jsonb) RETURNS json
LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
RETURN postgate.add_requests(jsonb_build_array(request - 'files')) -> 0;
REVOKE ALL ON FUNCTION postgate.try_send FROM PUBLIC;

CREATE FUNCTION postgate.new_post_id() RETURNS text
LANGUAGE sql RETURN 'p_' || left(encode(sha256(uuid_send(gen_random_uuid())), 'hex'), 16);

CREATE FUNCTION postgate.id_or_error(answer json) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    IF answer ->> 'id' IS NULL THEN
        RAISE USING MESSAGE = answer ->> 'message', ERRCODE = CASE answer ->> 'problem'
            WHEN 'conflict' THEN 'unique_violation'
            WHEN 'unknown' THEN 'undefined_object'
            ELSE 'invalid_parameter_value' END;
    END IF;
    RETURN answer ->> 'id';
END $$;

-- The two functions for programs in any language. Both return the post's id.
CREATE FUNCTION postgate.send(
    address text, text text, key text DEFAULT NULL, thread text DEFAULT '',
    at timestamptz DEFAULT NULL, tenant text DEFAULT NULL
) RETURNS text LANGUAGE sql RETURN postgate.id_or_error(postgate.try_send(jsonb_build_object(
    'to', address, 'text', text, 'key', key, 'thread', thread, 'at', at, 'tenant', tenant)));

CREATE FUNCTION postgate.revise(
    id text, text text, key text DEFAULT NULL, tenant text DEFAULT NULL
) RETURNS text LANGUAGE sql RETURN postgate.id_or_error(postgate.try_send(jsonb_build_object(
    'revises', id, 'text', text, 'key', key, 'tenant', tenant)));

-- Many requests in one commit. One whose key an open transaction holds is answered "busy", so that
-- the others need not wait for that transaction.
CREATE FUNCTION postgate.send_all(batch jsonb) RETURNS json
LANGUAGE plpgsql SET lock_timeout = '20ms' AS $$
BEGIN
    RETURN postgate.add_requests(batch);
EXCEPTION WHEN lock_not_available THEN
    IF jsonb_array_length(batch) = 1 THEN
        RETURN '[{"problem": "busy", "message": "A transaction that is still open uses the key."}]';
    END IF;
    RETURN (
        SELECT json_agg(postgate.send_all(jsonb_build_array(request)) -> 0)
        FROM jsonb_array_elements(batch) request);
END $$;

-- Deletes the requests that have been moved, and gives each tenant's next ones, its channels taking
-- turns. Every reader starts at a channel's oldest row, so none can move a request ahead of one
-- that was committed before it was made, and a late commit is never passed over.
-- Of a channel that is named in `shares`, only that share of its chats is read.
-- Any `new` requests are added first, which saves an idle gateway's own a round trip.
CREATE FUNCTION postgate.take_requests(asked jsonb) RETURNS json
LANGUAGE plpgsql SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off
SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    room int := asked -> 'room';
    answers json := '[]';
BEGIN
    IF asked -> 'new' <> '[]' THEN
        answers := postgate.send_all(asked -> 'new');
    ELSE
        -- If the deletion is lost they are read again, and their chats know them.
        PERFORM set_config('synchronous_commit', 'off', true);
    END IF;
    IF asked -> 'moved' <> '[]' THEN
        DELETE FROM postgate.requests
        WHERE id = ANY (ARRAY(
            SELECT id FROM postgate.requests
            WHERE id = ANY (ARRAY(SELECT jsonb_array_elements_text(asked -> 'moved')))
            FOR UPDATE SKIP LOCKED));  -- another replica is deleting those
    END IF;
    RETURN json_build_object('answers', answers, 'requests', (
        SELECT coalesce(json_object_agg(t.tenant, taken.requests), '{}')
        FROM jsonb_each(asked -> 'channels') AS t(tenant, channels), LATERAL (
            SELECT json_agg(json_build_array(
                id, channel, chat, thread, text, files, extract(epoch FROM due_at), revises,
                extract(epoch FROM backed_up_at)
            ) ORDER BY place) AS requests
            FROM (
                SELECT r.*, sum(octet_length(r.text)) OVER (ORDER BY place, r.channel)
                            - octet_length(r.text) AS bytes_before
                FROM jsonb_array_elements_text(t.channels) AS name,
                jsonb_to_record(coalesce(asked -> 'shares' -> name, '{"number": 0, "of": 1}'))
                    AS share(number int, of int),
                LATERAL (
                    SELECT *, row_number() OVER (ORDER BY oldest.number) AS place
                    FROM (
                        SELECT * FROM postgate.requests q WHERE tenant = t.tenant AND channel = name
                        ORDER BY q.number LIMIT room * share.of) oldest
                    WHERE abs(hashtext(chat) % share.of) = share.number) r
                ORDER BY place, r.channel LIMIT room) r
            WHERE bytes_before < 4000000
        ) taken
        WHERE taken.requests IS NOT NULL AND NOT EXISTS (SELECT FROM postgate.unverified)));
END $$;

-- Before `project` writes these rows: the posts that they settle, or make the answer of a turn.
CREATE FUNCTION postgate.settling(batch jsonb, lost uuid[]) RETURNS text[]
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN ARRAY(
        SELECT r.id
        FROM jsonb_to_recordset(batch -> 'posts') AS r(id text, chat_id uuid, kind text, state text)
        WHERE r.chat_id <> ALL (lost) AND r.kind IN ('message', 'answer')
          AND r.state IN ('delivered', 'failed', 'expired', 'cancelled')
          AND r.state IS DISTINCT FROM (SELECT state FROM postgate.post_states WHERE id = r.id)
        UNION
        SELECT r.post_id
        FROM jsonb_to_recordset(batch -> 'turns')
            AS r(id text, chat_id uuid, outcome text, post_id text)
        WHERE r.chat_id <> ALL (lost) AND r.outcome = 'answered'
          AND (SELECT outcome FROM postgate.turn_states WHERE id = r.id) IS NULL);
END $$;

-- After it: a request for each callback that wants to hear of them. A post's text is Markdown,
-- so the JSON travels in a code block.
CREATE FUNCTION postgate.call_back(ids text[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO postgate.requests (id, tenant, channel, chat, thread, text, files)
    SELECT postgate.new_post_id(), c.tenant, b.channel, c.id, '', E'```\n' || json_build_object(
        'type', 'post.' || p.state, 'timestamp', p.settled_at, 'data', json_build_object(
            'id', p.id, 'kind', p.kind, 'turn_id', p.turn_id, 'tenant', c.tenant,
            'channel', c.channel, 'chat', c.chat, 'thread', p.thread, 'state', p.state,
            'reason', p.reason, 'in_doubt', p.in_doubt, 'possible_repeat', p.possible_repeat,
            'message_ids', p.message_ids)) || E'\n```', '[]'
    FROM postgate.post_states p
    JOIN postgate.chats c ON c.id = p.chat_id
    JOIN postgate.callbacks b ON b.tenant = c.tenant AND p.state = ANY (b.events)
    WHERE p.id = ANY (ids) AND (p.kind = 'message' OR EXISTS (
        SELECT FROM postgate.turn_states t
        WHERE t.id = p.turn_id AND t.post_id = p.id AND t.outcome = 'answered'))
    ORDER BY p.settled_at, p.opened_at;
END $$;

-- Rows live for moments, so vacuum by count rather than by share of the table.
ALTER TABLE postgate.requests SET (
    autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 2000,
    autovacuum_vacuum_cost_delay = 0, vacuum_truncate = false);
