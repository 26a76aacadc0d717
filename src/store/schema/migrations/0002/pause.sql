-- Takes every lock that holds requests up, all at once, so that the rest of the migration never waits.

-- Requests queue behind a request for such a lock, so each attempt is short, and lets go of all it got.
-- Name the tables in the order in which the request path uses them.
CREATE FUNCTION ql3.pause_requests(tables text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET lock_timeout = '10s'
AS $$
BEGIN
    -- Autovacuum yields only to someone who has waited a second, which is harmless in this mode.
    EXECUTE format('LOCK TABLE ql3.identity_subjects, ql3.projects, %s IN SHARE UPDATE EXCLUSIVE MODE', tables);
    SET LOCAL lock_timeout = '200ms';
    FOR attempt IN 1..10 LOOP
        BEGIN
            -- A readiness check that spanned the commit would see drift. Each begins by reading this table,
            -- and those that are past it get a moment to end.
            LOCK TABLE ql3.tollbook_migrations;
            PERFORM pg_sleep(0.1) WHERE EXISTS (SELECT FROM ql3.tollbook_migrations WHERE applied_at < now());
            EXECUTE format('LOCK TABLE ql3.expected_catalog, ql3.runtime_rights, %s', tables);
            RETURN;
        EXCEPTION WHEN lock_not_available OR deadlock_detected THEN
            PERFORM pg_sleep(0.5);
        END;
    END LOOP;
    RAISE lock_not_available USING MESSAGE = 'the tables stayed in use';
END
$$;

SELECT ql3.pause_requests('
    ql3.audit_seals, ql3.audit_retirements, ql3.audit_policy,
    ql3.api_credentials, ql3.project_role_bindings, ql3.security_audit_events');
