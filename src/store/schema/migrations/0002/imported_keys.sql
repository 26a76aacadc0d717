-- Finds a key that another system issued, whose token holds no id. This is only an index: the gate
-- still compares the token with the key's latest version, so a row here admits nobody.
CREATE TABLE ql3.imported_keys (
    secret_digest text COLLATE "C" PRIMARY KEY
        CHECK (octet_length(secret_digest) = 64 AND secret_digest !~ '[^0-9a-f]'),
    credential_id text COLLATE "C" NOT NULL
);

SELECT ql3.declare_rights('{runtime,admin}', 'SELECT', '{imported_keys}');
SELECT ql3.declare_rights('{admin}', 'INSERT', '{imported_keys}');
