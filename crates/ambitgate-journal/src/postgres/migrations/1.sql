CREATE TABLE ambitgate.format (version bigint NOT NULL);
INSERT INTO ambitgate.format VALUES (0);

-- Text is kept as bytes: they are hashed, sorted bytewise, and may hold U+0000.
-- Compressing a record, or moving it out of line, would cost more than the rest of its commit.
CREATE TABLE ambitgate.records (
    idx bigint PRIMARY KEY,
    hashes bytea NOT NULL,
    leaf bytea NOT NULL
) WITH (toast_tuple_target = 8160);
ALTER TABLE ambitgate.records ALTER leaf SET STORAGE EXTERNAL;

-- The lock on this one row is the log's write lock.
CREATE TABLE ambitgate.head (id boolean PRIMARY KEY CHECK (id), head bytea)
    WITH (toast_tuple_target = 8160);
INSERT INTO ambitgate.head VALUES (true, NULL);

CREATE TABLE ambitgate.state (key bytea PRIMARY KEY, value bytea NOT NULL) WITH (fillfactor = 80);

CREATE TABLE ambitgate.blobs (
    digest bytea,
    part bigint,
    bytes bytea NOT NULL,
    PRIMARY KEY (digest, part)
);
ALTER TABLE ambitgate.blobs ALTER bytes SET STORAGE EXTERNAL;

-- Grants keep the service out. These also stop an owner's or a superuser's slip.
CREATE FUNCTION ambitgate.refuse() RETURNS trigger LANGUAGE plpgsql AS
    $$ BEGIN RAISE 'ambitgate.% is append-only', TG_TABLE_NAME; END $$;
CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON ambitgate.records
    EXECUTE FUNCTION ambitgate.refuse();
CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON ambitgate.blobs
    EXECUTE FUNCTION ambitgate.refuse();

CREATE UNLOGGED TABLE ambitgate.held (key text PRIMARY KEY, bytes bytea NOT NULL);

-- The lock on this one row is the search index's write lock.
CREATE TABLE ambitgate.index_progress (id boolean PRIMARY KEY CHECK (id), last bytea);
INSERT INTO ambitgate.index_progress VALUES (true, NULL);

CREATE TABLE ambitgate.index_blocks (
    field bytea,
    value bytea,
    last bigint,
    gaps bytea NOT NULL,
    PRIMARY KEY (field, value, last)
);

CREATE TABLE ambitgate.index_counts (
    field bytea,
    value bytea,
    count bigint NOT NULL,
    PRIMARY KEY (field, value)
);
-- Led by an expression, so that the planner cannot take it for a look-up by field and value.
CREATE INDEX index_top ON ambitgate.index_counts (sha256(field), count DESC, value);
