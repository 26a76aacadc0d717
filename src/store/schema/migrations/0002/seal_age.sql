-- For the gate's metric. Its login learns this one number, and still cannot read the seals.
CREATE FUNCTION ql3.seal_age_seconds() RETURNS bigint
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp
AS $$
    SELECT extract(epoch FROM now() - coalesce(
        (SELECT sealed_at FROM ql3.audit_seals ORDER BY number DESC LIMIT 1),
        (SELECT min(applied_at) FROM ql3.tollbook_migrations)))::bigint
$$;

REVOKE ALL ON FUNCTION ql3.seal_age_seconds FROM PUBLIC;
SELECT ql3.declare_rights('{runtime,admin}', 'EXECUTE', '{seal_age_seconds}');
