-- Has a row from a restart or restore until a gateway has found out which it was. Meanwhile no
-- gateway commits or takes a request, so nothing is sent or run.
CREATE VIEW postgate.unverified AS
SELECT FROM postgate.origin
WHERE server_started_at IS DISTINCT FROM pg_postmaster_start_time() OR table_oid <> tableoid::bigint;

-- What tells this copy of the data from another.
CREATE FUNCTION postgate.whereabouts(
    OUT identity text, OUT timeline text, OUT table_oid bigint, OUT server_started_at timestamptz,
    OUT was_standby bool
) LANGUAGE plpgsql AS $$
BEGIN
    table_oid := 'postgate.origin'::text::regclass::oid;
    identity := concat_ws(
        '/', (SELECT system_identifier FROM pg_control_system()),
        (SELECT oid FROM pg_database WHERE datname = current_database()), table_oid);
    -- The control file learns of a promotion only at the next checkpoint.
    timeline := left(pg_walfile_name(pg_current_wal_lsn()), 8);
    server_started_at := pg_postmaster_start_time();
    -- A server that is restored starts after the last commit that it replays. A standby, before.
    was_standby := coalesce(pg_last_xact_replay_timestamp() > server_started_at, false);
END $$;
