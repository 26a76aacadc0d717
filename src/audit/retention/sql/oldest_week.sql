-- The oldest week's seals that still have their rows, if that week had ended by $1.
-- A seal's rows are all from the day on which it ends.
SELECT audit_seals.* FROM ql3.audit_seals, (
    SELECT min(number) AS first_seal,
           date_trunc('week', min(covers_until) - interval '1 microsecond', 'UTC') + interval '168 hours' AS ends
    FROM ql3.audit_seals WHERE number > (SELECT coalesce(max(last_seal), 0) FROM ql3.audit_retirements)
) week
WHERE number >= week.first_seal AND covers_until <= week.ends AND week.ends <= $1
ORDER BY number
