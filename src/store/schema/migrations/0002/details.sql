-- What else an audit row says: the change that an administrator made, or what a route asked to have recorded.

-- Adding a column of a constrained domain would rewrite the table, so the constraint comes afterwards.
CREATE DOMAIN ql3.audit_details AS jsonb;
ALTER TABLE ql3.security_audit_events ADD details ql3.audit_details;

-- A row with nothing more to say has NULL, never an empty object.
ALTER DOMAIN ql3.audit_details ADD CONSTRAINT is_a_small_object
    CHECK (jsonb_typeof(VALUE) = 'object' AND VALUE <> '{}' AND octet_length(VALUE::text) <= 8192) NOT VALID;

-- No role may write this column itself: the ledger's trigger and the request path's functions do.
