-- The control file learns of a promotion only at the next checkpoint, so a primary goes by its WAL.
SELECT system_identifier AS cluster,
       CASE WHEN pg_is_in_recovery() THEN (SELECT timeline_id::bigint FROM pg_control_checkpoint())
            ELSE ('x' || left(pg_walfile_name(pg_current_wal_lsn()), 8))::bit(32)::bigint END AS number
FROM pg_control_system()
