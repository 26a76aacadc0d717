-- The acknowledgements whose audit row says the same, and is under a later seal than the one that it is about.
SELECT a.* FROM ql3.audit_acknowledgements a JOIN ql3.audit_seals s ON s.number = a.seal
WHERE a.occurred_at >= s.covers_until AND a.occurred_at < (SELECT max(covers_until) FROM ql3.audit_seals)
  AND (SELECT e.details -> 'acknowledged' FROM ql3.security_audit_events e
       WHERE e.occurred_at = a.occurred_at AND e.event_id = a.event_id)
      @> jsonb_build_object('seal', a.seal, 'rows_hash', a.rows_hash)
