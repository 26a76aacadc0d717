-- Changes wait from here to the commit. Requests go on.

LOCK TABLE ql3.change_lock IN EXCLUSIVE MODE;
UPDATE ql3.schema_capabilities SET version = 3, compatible_since = 2;
