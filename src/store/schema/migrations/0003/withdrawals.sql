-- A grant that has not been used can be taken back, and ends with its approver's right to give it.

-- What let the approver decide: a database login, or what admin/withdrawals.rs confirms at each change.
ALTER TABLE ql3.approval_decisions ADD login name, ADD approver jsonb, ADD approver_until timestamptz;

CREATE TABLE ql3.approval_withdrawals (
    approval_id  uuid PRIMARY KEY REFERENCES ql3.approval_decisions ON DELETE CASCADE,
    -- Who asked, which the trigger copies from the approval.
    subject      text COLLATE "C" NOT NULL,
    withdrawn_by text COLLATE "C" NOT NULL CHECK (octet_length(withdrawn_by) <= 512),
    reason       text,
    withdrawn_at timestamptz NOT NULL DEFAULT clock_timestamp()
);

-- Writes no row where the grant has been used. It takes the asker's turn, so no gate is using it just then.
CREATE FUNCTION ql3.check_withdrawal() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    SELECT d.subject INTO STRICT NEW.subject FROM ql3.approval_decisions d
    WHERE d.approval_id = NEW.approval_id AND d.state = 'granted';
    IF ql3.take_turns(ARRAY[NEW.subject], NULL) <> '{}' THEN
        RAISE lock_not_available;
    END IF;
    PERFORM FROM ql3.approvals a WHERE a.approval_id = NEW.approval_id AND a.used_by IS NULL FOR SHARE;
    RETURN CASE WHEN FOUND THEN NEW END;
END
$$;
CREATE TRIGGER check_withdrawal BEFORE INSERT ON ql3.approval_withdrawals
    FOR EACH ROW EXECUTE FUNCTION ql3.check_withdrawal();
CREATE CONSTRAINT TRIGGER require_entry AFTER INSERT ON ql3.approval_withdrawals INITIALLY DEFERRED
    FOR EACH ROW EXECUTE FUNCTION ql3.require_ledger_entry(approval, withdrawn_by);

-- Each decision as it stands now: granted, denied or withdrawn.
CREATE VIEW ql3.current_decisions AS
SELECT d.approval_id, d.decided_by, d.decided_at, d.reason, d.approver,
       CASE WHEN d.state = 'granted' AND (
                w.approval_id IS NOT NULL OR clock_timestamp() >= d.approver_until OR d.login IS NOT NULL AND NOT EXISTS (
                    SELECT FROM pg_roles r WHERE r.rolname = d.login AND r.rolcanlogin
                      AND has_column_privilege(r.oid, 'ql3.approval_decisions'::regclass, 'state', 'INSERT')))
            THEN 'withdrawn' ELSE d.state END AS state,
       w.withdrawn_by, w.withdrawn_at, w.reason AS withdrawal_reason
FROM ql3.approval_decisions d LEFT JOIN ql3.approval_withdrawals w USING (approval_id);

SELECT ql3.declare_rights('{admin}', 'SELECT', '{current_decisions}');
SELECT ql3.declare_rights('{admin}', 'INSERT', '{
    approval_decisions.login, approval_decisions.approver, approval_decisions.approver_until,
    approval_withdrawals.approval_id, approval_withdrawals.withdrawn_by, approval_withdrawals.reason}');
SELECT ql3.declare_rights('{admin}', 'UPDATE', '{approval_decisions.approver_until}');
