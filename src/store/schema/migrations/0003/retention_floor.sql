-- No row can be retired until the owner sets a minimum retention. A million days stands for `never`.

-- Where retention has run on the 7 days that were the default, it goes on.
UPDATE ql3.audit_policy SET minimum_retention_days = 1000000
WHERE NOT is_chosen AND minimum_retention_days = 7 AND NOT EXISTS (SELECT FROM ql3.audit_retirements);
