-- Counts the invented rows against their subjects' limits, as the gate would have.
INSERT INTO ql3.limit_usage (subject_type, subject_id, counted_at, admitted)
SELECT subject_type, subject_id, now(), ARRAY(
    SELECT (SELECT count(*) FROM ql3.security_audit_events e
            WHERE e.subject_id = l.subject_id AND e.outcome = 'allowed' AND e.occurred_at >= date_trunc(unit, now(), 'UTC'))
    FROM unnest('{second,minute,hour,day,month}'::text[]) unit)
FROM ql3.limits l
