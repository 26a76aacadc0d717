-- `migrate --minimum-retention` sets the floor. `doctor`, under the gate's login, warns until somebody has.

ALTER TABLE ql3.audit_policy ADD is_chosen boolean NOT NULL DEFAULT false;

SELECT ql3.declare_rights('{runtime}', 'SELECT', '{audit_policy}');
