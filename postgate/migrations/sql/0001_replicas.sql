-- Renews a process's lease, and tells it of the others and of work that the dead left behind.
CREATE FUNCTION postgate.heartbeat(beat jsonb) RETURNS json LANGUAGE plpgsql AS $$
DECLARE
    me bigint := beat -> 'epoch';
    expiry timestamptz := clock_timestamp() + (beat -> 'lease_s')::float8 * interval '1 second';
    wanted text[] := ARRAY(SELECT jsonb_array_elements_text(beat -> 'leases'));
BEGIN
    UPDATE postgate.processes
    SET expires_at = expiry, status = coalesce(nullif(beat -> 'status', 'null'), status)
    WHERE epoch = me;
    IF NOT FOUND THEN
        -- An epoch that has been declared dead is never used again.
        INSERT INTO postgate.processes (name, expires_at, status)
        VALUES (beat ->> 'name', expiry, coalesce(nullif(beat -> 'status', 'null'), '{}'))
        RETURNING epoch INTO me;
    END IF;
    IF (beat -> 'reap')::bool THEN
        DELETE FROM postgate.processes WHERE epoch IN (
            SELECT epoch FROM postgate.processes WHERE expires_at < clock_timestamp()
            FOR UPDATE SKIP LOCKED);
    END IF;
    DELETE FROM postgate.leases WHERE owner = me AND name <> ALL (wanted);
    INSERT INTO postgate.leases
    SELECT name, me FROM (SELECT unnest(wanted) EXCEPT SELECT name FROM postgate.leases) free(name)
    ORDER BY name
    ON CONFLICT DO NOTHING;

    RETURN json_build_object(
        'epoch', me,
        'origin', (SELECT concat(o, o.tableoid, pg_postmaster_start_time()) FROM postgate.origin o),
        'leases', ARRAY(SELECT name FROM postgate.leases WHERE owner = me),
        'peers', ARRAY(
            SELECT status FROM postgate.processes
            WHERE epoch <> me AND expires_at > clock_timestamp() ORDER BY epoch),
        'elders', (
            SELECT count(*) FROM postgate.processes
            WHERE epoch < me AND expires_at > clock_timestamp()),
        'orphans', ARRAY(
            SELECT json_build_array(c.account, c.chat, c.channel, c.tenant, a.owner)
            FROM postgate.agenda a JOIN postgate.chats c ON c.id = a.chat_id
            WHERE a.owner <> 0 AND a.owner NOT IN (SELECT epoch FROM postgate.processes)
            LIMIT 2000));
END $$;

-- The chats that are due in each queue, longest waiting first, and the watched ones that moved.
CREATE FUNCTION postgate.find_work(asked jsonb) RETURNS json
LANGUAGE plpgsql SET enable_seqscan = off SET enable_bitmapscan = off SET enable_hashjoin = off
SET enable_mergejoin = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    now float8 := postgate.clock();
    due json;
BEGIN
    WITH found AS (
        SELECT q.number, a.*
        FROM jsonb_to_recordset(asked -> 'queues') AS q(number int, account text, queue text, room int),
        LATERAL (
            SELECT a.chat_id, a.queue FROM postgate.agenda a
            WHERE a.account = q.account AND a.queue = q.queue AND a.owner = 0 AND a.due_at <= now
              AND (a.offered_until IS NULL OR a.offered_until < now)
            ORDER BY a.due_at LIMIT q.room) a
    ), offered AS (
        -- Only so that replicas do not race for the same chats. The commit is what decides.
        UPDATE postgate.agenda SET offered_until = now + 0.5
        WHERE (asked -> 'shared')::bool AND (chat_id, queue, owner) IN (
            SELECT a.chat_id, a.queue, a.owner FROM found JOIN postgate.agenda a USING (chat_id, queue)
            WHERE a.owner = 0
            FOR UPDATE OF a SKIP LOCKED)
    )
    SELECT coalesce(json_agg(json_build_array(found.number, c.chat, c.version)), '[]') INTO due
    FROM found JOIN postgate.chats c ON c.id = found.chat_id;
    PERFORM set_config('synchronous_commit', 'off', true);

    RETURN json_build_object(
        'due', due,
        'requests', EXISTS (SELECT FROM postgate.requests),
        'next_at', (
            SELECT min(a.due_at)
            FROM jsonb_to_recordset(asked -> 'queues') AS q(account text, queue text, exact bool),
            LATERAL (
                SELECT a.due_at FROM postgate.agenda a
                WHERE a.account = q.account AND a.queue = q.queue AND a.owner = 0 AND a.due_at > now
                ORDER BY a.due_at LIMIT 1) a
            WHERE q.exact),
        'moved', (
            SELECT coalesce(json_object_agg(c.id, c.version), '{}')
            FROM jsonb_each(asked -> 'watched') AS w(id, version)
            JOIN postgate.chats c ON c.id = w.id::uuid AND c.version <> w.version::bigint));
END $$;
