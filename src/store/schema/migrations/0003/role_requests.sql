-- A request for a shift is an approval like any other, so the inbox and the webhook serve it. What it asks for is
-- kept here, where no gate can write.

CREATE TABLE ql3.role_requests (
    approval_id uuid PRIMARY KEY REFERENCES ql3.approvals ON DELETE CASCADE,
    subject     text COLLATE "C" NOT NULL,
    role        text COLLATE "C" NOT NULL,
    -- The person or group whose eligibility allows it.
    eligible_as text COLLATE "C" NOT NULL,
    seconds     integer NOT NULL CHECK (seconds > 0),
    reason      text NOT NULL
);
CREATE CONSTRAINT TRIGGER require_entry AFTER INSERT ON ql3.role_requests INITIALLY DEFERRED
    FOR EACH ROW EXECUTE FUNCTION ql3.require_ledger_entry(approval, role, eligible_as, seconds);

-- An administrator's one way to open an approval. It has no salt, so no request through a gate can ever fit it.
CREATE FUNCTION ql3.open_role_request(asked ql3.role_requests, authentication text, project text, operation text, shown jsonb)
RETURNS void
LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
AS $$
    INSERT INTO ql3.approvals (
        approval_id, digest, subject, authentication_id, project_id, operation_id,
        method, host, target, headers, body, requested_at, lifetime, notify_at)
    VALUES (asked.approval_id, sha256(uuid_send(asked.approval_id)), asked.subject, authentication, project, operation,
            'POST', '', format('/tollbook/v1/projects/%s/role-requests', project), '', convert_to(shown::text, 'UTF8'),
            clock_timestamp(), '1 hour', clock_timestamp());
    INSERT INTO ql3.role_requests SELECT (asked).*;
$$;

-- The role is granted with the decision, so nothing is left to use, or to withdraw.
CREATE FUNCTION ql3.use_role_request() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    UPDATE ql3.approvals a SET used_by = a.approval_id FROM ql3.role_requests r
    WHERE a.approval_id = NEW.approval_id AND r.approval_id = NEW.approval_id;
    RETURN NULL;
END
$$;
CREATE TRIGGER use_role_request AFTER INSERT ON ql3.approval_decisions
    FOR EACH ROW WHEN (NEW.state = 'granted') EXECUTE FUNCTION ql3.use_role_request();

SELECT ql3.declare_rights('{admin}', 'SELECT', '{role_requests}');
SELECT ql3.declare_rights('{admin}', 'EXECUTE', '{open_role_request}');
