-- What pruning leaves behind. Only a role that may prune can write here, and so hide a record.
CREATE TABLE ambitgate.remnants (key bytea PRIMARY KEY, bytes bytea NOT NULL);
-- For the roles that were granted reading before this table was made. The schema keeps others out.
GRANT SELECT ON ambitgate.remnants TO PUBLIC;

-- Any role can make this setting. It is no privilege, and only tells a prune from a slip.
CREATE OR REPLACE FUNCTION ambitgate.refuse() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF TG_OP = 'DELETE' AND current_setting('ambitgate.pruning', true) = 'on' THEN
        RETURN NULL;
    END IF;
    RAISE 'ambitgate.% is append-only', TG_TABLE_NAME;
END $$;
