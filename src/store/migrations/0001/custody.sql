-- The audit's partitions, search indexes and seals.

-- Takes every row until maintenance has made partitions.
CREATE TABLE ql3.security_audit_events_default PARTITION OF ql3.security_audit_events DEFAULT;
