-- A commit that wrote nothing does not wait for the synchronous standby. But "already revoked" may
-- rest on an earlier commit that the standby never got, so give this one something to wait for.
DO $$
BEGIN
    IF pg_current_xact_id_if_assigned() IS NULL AND current_setting('synchronous_standby_names') <> '' THEN
        PERFORM pg_logical_emit_message(true, 'tollbook', ''::text);
    END IF;
EXCEPTION WHEN insufficient_privilege OR feature_not_supported THEN
    -- A managed service may withhold the function.
    NULL;
END
$$;
