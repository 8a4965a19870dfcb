//! Tables as frameworks make them, in a real PostgreSQL with pgvector.

use ambitgate_corpus::index::{
    Audit, Filter, IndexError, ManifestRef, Pgvector, SqlFilter, SyncOptions, Table,
};
use ambitgate_testkit::eventually;
use ambitgate_testkit::pgbouncer::PgBouncer;
use ambitgate_testkit::postgres::Postgres;

use crate::{EXPIRED, FRESH, digest, now, release};

const ANY: SyncOptions = SyncOptions { retire: false, confirmed_deletes: u64::MAX };
const RETIRE: SyncOptions = SyncOptions { retire: true, ..ANY };
const PLAIN: &str = "CREATE TABLE chunks (id bigserial PRIMARY KEY, ambitgate_source_id text,
    ambitgate_source_content_sha256 text, embedding vector(2))";

struct Database(Postgres);

impl Database {
    fn with(tables: &str) -> Option<Self> {
        let database = Self(Postgres::start()?);
        database.sql(&format!("CREATE EXTENSION vector; {tables}"));
        Some(database)
    }

    fn sql(&self, sql: &str) -> String {
        self.0.sql(&self.0.url(), sql).unwrap()
    }

    /// Adds `count` chunks to the [`PLAIN`] table.
    fn ingest(&self, source_id: &str, text: &str, count: u32) {
        self.sql(&format!(
            "INSERT INTO chunks (ambitgate_source_id, ambitgate_source_content_sha256)
             SELECT '{source_id}', '{}' FROM generate_series(1, {count})",
            digest(text)
        ));
    }

    fn open(&self, table: &Table) -> Result<Pgvector, IndexError> {
        Pgvector::connect(&self.0.url(), table.clone())
    }

    fn audit(&self, table: &Table, manifest: ManifestRef<'_>) -> Audit {
        self.open(table).unwrap().audit(manifest, now()).unwrap().0
    }

    fn sync(
        &self,
        table: &Table,
        to: ManifestRef<'_>,
        options: SyncOptions,
    ) -> Result<Audit, IndexError> {
        let (plan, _, prepared) = self.open(table)?.prepare(to, now(), options)?;
        prepared.apply(&plan)?;
        Ok(plan.audit().clone())
    }

    fn filter(&self, table: &Table, manifest: ManifestRef<'_>) -> Result<SqlFilter, IndexError> {
        self.open(table)?.filter(manifest, now())
    }

    /// The sources that a query with the filter can return.
    fn visible(&self, SqlFilter { columns, from }: &SqlFilter) -> String {
        let query = format!("SELECT {columns} FROM {from}");
        self.sql(&format!("SELECT string_agg(DISTINCT source_id, ' ') FROM ({query}) AS it"))
    }
}

#[test]
fn the_usual_layouts_need_no_settings() {
    let (kept, gone) = (digest("kept"), digest("gone"));
    let rows =
        format!("(VALUES ('kept.md', '{kept}'), ('gone.md', '{gone}'), (NULL, NULL)) AS it (s, d)");
    let json = |prefix| {
        format!("json_build_object('{prefix}source_id', s, '{prefix}source_content_sha256', d)")
    };
    let (prefixed, bare) = (json("ambitgate_"), json(""));
    let tables = format!(
        "CREATE TABLE llama (id bigserial PRIMARY KEY, metadata_ json);
         INSERT INTO llama (metadata_) SELECT {prefixed} FROM {rows};
         CREATE SCHEMA rag;
         CREATE TABLE rag.lang (langchain_id uuid PRIMARY KEY, cmetadata jsonb);
         INSERT INTO rag.lang SELECT gen_random_uuid(), {bare} FROM {rows};
         CREATE TABLE wire (chunk_id char(32), source_id varchar, source_content_sha256 char(64));
         INSERT INTO wire SELECT md5(random()::text), s, d FROM {rows}"
    );
    let Some(database) = Database::with(&tables) else { return };
    let manifest = release("r1", &[("kept.md", "kept", FRESH)]);
    for name in ["llama", "rag.lang", "wire"] {
        let table = Table::named(name);
        let planned = database.sync(&table, manifest, ANY).unwrap();
        assert_eq!((planned.restamp, planned.delete, planned.unstamped), (1, 1, 1), "{name}");
        let after = database.audit(&table, manifest);
        assert_eq!((after.chunks, after.admitted, after.unstamped), (2, 1, 1), "{name}");
        assert_eq!(database.visible(&database.filter(&table, manifest).unwrap()), "kept.md");
    }
    let wrong = Table { metadata_column: Some("id".into()), ..Table::named("llama") };
    let error = database.open(&wrong).err().unwrap();
    assert_eq!(error.to_string(), "table `llama` has no JSON column `id`");
    assert!(matches!(database.open(&Table::named("LLAMA")), Err(IndexError::NoTable(_))));
}

#[test]
fn an_audit_reads_the_metadata_as_the_filter_does() {
    let kept = digest("kept");
    let stamp = |members: &str| format!(r#"('{{{members}, "source_content_sha256": "{kept}"}}')"#);
    let rows = [
        r#""source_id": 7"#,
        r#""ambitgate_source_id": null, "source_id": "bare""#,
        r#""ambitgate_source_id": "prefixed", "source_id": "other""#,
        r#""source_id": "other", "source_id": "last""#,
        r#""source\u005fid": "\"escaped\"""#,
        r#""metadata": {"source_id": "other"}"#,
    ]
    .map(stamp)
    .join(", ");
    let tables = ["json", "jsonb"].map(|kind| {
        format!(
            "CREATE TABLE in_{kind} (id serial PRIMARY KEY, metadata {kind});
             INSERT INTO in_{kind} (metadata) VALUES {rows}, ('[1]'), ('\"text\"'), ('null'), (NULL);"
        )
    });
    let Some(database) = Database::with(&tables.concat()) else { return };
    let sources = ["7", "bare", "prefixed", "last", "\"escaped\"", "other"];
    let manifest = release("r1", &sources.map(|id| (id, "kept", FRESH)));
    for table in ["in_json", "in_jsonb"].map(Table::named) {
        let audit = database.sync(&table, manifest, ANY).unwrap();
        assert_eq!((audit.restamp, audit.delete, audit.unstamped), (5, 0, 5));
        assert_eq!(audit.add, ["other"]);
        let visible = database.visible(&database.filter(&table, manifest).unwrap());
        assert_eq!(visible, r#""escaped" 7 bare last prefixed"#);
    }
}

#[test]
fn two_releases_stand_side_by_side_until_one_is_retired() {
    let Some(database) = Database::with(PLAIN) else { return };
    let table = Table::named("chunks");
    let first =
        release("r1", &[("same", "1", FRESH), ("edited", "1", FRESH), ("gone", "1", FRESH)]);
    let second = release("r2", &[("same", "1", FRESH), ("edited", "2", FRESH)]);
    ["same", "edited", "gone"].iter().for_each(|source| database.ingest(source, "1", 2));
    let versions =
        "SELECT string_agg(xmin::text, ' ') FROM chunks WHERE ambitgate_source_id = 'same'";
    let untouched = database.sql(versions);

    database.open(&table).unwrap().plan(first, now(), ANY).unwrap();
    assert_eq!(database.sql("SELECT to_regclass('ambitgate_releases')"), "");
    assert!(matches!(database.filter(&table, first), Err(IndexError::NotStaged(_))));
    database.sync(&table, first, ANY).unwrap();
    let old_filter = database.filter(&table, first).unwrap();

    let unconfirmed = database.sync(&table, second, SyncOptions::default());
    assert!(matches!(unconfirmed, Err(IndexError::MassDelete { deleted: 4, chunks: 6 })));
    assert!(matches!(database.sync(&table, second, RETIRE), Err(IndexError::NotStaged(_))));
    let staged = database.sync(&table, second, ANY).unwrap();
    assert_eq!((staged.restamp, staged.held, staged.delete), (2, 4, 0));
    assert_eq!(staged.reingest, ["edited"]);
    let new_filter = database.filter(&table, second).unwrap();
    assert_eq!(database.visible(&old_filter), "edited gone same");
    assert_eq!(database.visible(&new_filter), "same");

    database.ingest("edited", "2", 2);
    assert!(!database.audit(&table, second).has_failing_chunks());
    assert_eq!(database.sync(&table, second, RETIRE).unwrap().delete, 4);
    assert_eq!(database.visible(&old_filter), "");
    assert_eq!(database.visible(&new_filter), "edited same");
    let again = database.sync(&table, second, RETIRE).unwrap();
    assert_eq!((again.chunks, again.admitted), (4, 4));
    assert_eq!(database.sql(versions), untouched);
}

#[test]
fn editions_of_one_release_roll_over_and_back_and_no_filter_goes_blank() {
    let Some(database) = Database::with(PLAIN) else { return };
    let table = Table::named("chunks");
    let edition = |page| release("main", &[("same", "", FRESH), (page, "", FRESH)]);
    let [first, second, third] = ["first", "second", "third"].map(edition);
    ["same", "first"].iter().for_each(|source| database.ingest(source, "", 1));
    database.sync(&table, first, ANY).unwrap();
    let staged = database.sync(&table, second, ANY).unwrap();
    assert_eq!((staged.restamp, staged.held, staged.delete), (0, 1, 0));
    database.ingest("second", "", 1);
    let filters = [first, second].map(|it| database.filter(&table, it).unwrap());
    let visible = || filters.each_ref().map(|filter| database.visible(filter));
    assert_eq!(visible(), ["first same", "same second"]);

    // A sync for the edition that was rolled back to keeps the other until it is retired.
    assert_eq!(database.sync(&table, first, ANY).unwrap().held, 1);
    assert_eq!(visible(), ["first same", "same second"]);
    assert_eq!(database.sync(&table, first, RETIRE).unwrap().delete, 1);
    assert_eq!(visible(), ["first same", "first same"]);
    assert!(matches!(database.filter(&table, second), Err(IndexError::NotStaged(_))));

    assert!(matches!(database.sync(&table, third, RETIRE), Err(IndexError::NotStaged(_))));
    database.sync(&table, third, ANY).unwrap();
    database.ingest("third", "", 1);
    assert_eq!(visible(), ["first same", "first same"]);
    database.sync(&table, third, RETIRE).unwrap();
    assert_eq!(visible(), ["same third", "same third"]);
    assert_eq!(database.visible(&database.filter(&table, third).unwrap()), "same third");
    assert_eq!(database.sql("SELECT count(*) FROM ambitgate_releases"), "2");
}

#[test]
fn a_frameworks_table_holds_chunks_only_if_its_queries_join_the_side_table() {
    let Some(database) =
        Database::with(&format!("{PLAIN}; ALTER TABLE chunks ADD cmetadata jsonb"))
    else {
        return;
    };
    let direct = Table::named("chunks");
    let joined = Table { direct: Some(false), ..direct.clone() };
    let [first, second] = ["a", "b"].map(|page| release("main", &[(page, "", FRESH)]));
    database.ingest("a", "", 1);
    database.sync(&joined, first, ANY).unwrap();
    assert_eq!(database.audit(&joined, first).admitted, 1);
    assert_eq!(database.audit(&direct, first).restamp, 1);
    assert_eq!(database.audit(&joined, second).held, 1);

    assert_eq!(database.sync(&direct, second, ANY).unwrap().delete, 1);
    assert_eq!(database.sql("SELECT release_id, source_id FROM ambitgate_releases"), "main|b");
}

#[test]
fn an_expired_source_stays_hidden_until_its_renewal_is_taken() {
    let Some(database) = Database::with(PLAIN) else { return };
    let table = Table::named("chunks");
    let forever = "9999-12-31T23:59:59.999999Z";
    // `lapsed` was fresh when the filter was made, and has expired by the database's clock.
    let sources =
        |overdue, lapsed| [("ok", "", forever), ("overdue", "", overdue), ("lapsed", "", lapsed)];
    let before = release("r1", &sources(EXPIRED, "2026-01-02T00:00:00Z"));
    ["ok", "overdue", "lapsed"].iter().for_each(|source| database.ingest(source, "", 1));
    database.sync(&table, before, ANY).unwrap();
    let old_filter = database.filter(&table, before).unwrap();
    assert_eq!(database.visible(&old_filter), "ok");

    let renewed = release("r1", &sources(FRESH, EXPIRED));
    assert!(matches!(database.filter(&table, renewed), Err(IndexError::NotStaged(_))));
    assert_eq!(database.sync(&table, renewed, ANY).unwrap().restamp, 0);
    assert_eq!(database.visible(&old_filter), "ok");
    assert_eq!(database.visible(&database.filter(&table, renewed).unwrap()), "ok overdue");
}

#[test]
fn an_interrupted_sync_keeps_its_progress_and_the_next_one_finishes() {
    let Some(database) = Database::with(PLAIN) else { return };
    let (table, manifest) = (Table::named("chunks"), release("r1", &[("kept", "", FRESH)]));
    database.ingest("gone", "", 6000);
    database.ingest("kept", "", 1);
    database.sql("CREATE TABLE pin (id bigint REFERENCES chunks); INSERT INTO pin VALUES (6000)");
    assert!(matches!(database.sync(&table, manifest, ANY), Err(IndexError::Database(_))));

    database.sql("DROP TABLE pin");
    let rest = database.sync(&table, manifest, ANY).unwrap();
    assert_eq!((rest.delete, rest.restamp), (1000, 0));
    assert_eq!(database.sql("SELECT ambitgate_source_id FROM chunks"), "kept");
}

#[test]
fn a_chunk_that_is_ingested_again_after_planning_is_not_deleted() {
    let Some(database) = Database::with(PLAIN) else { return };
    let (table, manifest) = (Table::named("chunks"), release("r1", &[("a", "new", FRESH)]));
    database.ingest("a", "old", 2);
    let (plan, _, prepared) = database.open(&table).unwrap().prepare(manifest, now(), ANY).unwrap();
    assert_eq!(database.sql("SELECT count(*) FROM pg_locks WHERE locktype = 'advisory'"), "1");
    let new = digest("new");
    database
        .sql(&format!("UPDATE chunks SET ambitgate_source_content_sha256 = '{new}' WHERE id = 2"));
    prepared.apply(&plan).unwrap();
    assert_eq!(database.sql("SELECT id FROM chunks"), "2");
}

#[test]
fn behind_a_pooler_syncs_take_turns_and_leave_nothing_for_other_clients() {
    let Some(database) = Database::with(PLAIN) else { return };
    let Some(pooler) = PgBouncer::before(&database.0) else { return };
    let manifest = release("r1", &[("kept", "", FRESH)]);
    let open = || Pgvector::connect(&pooler.url(), Table::named("chunks")).unwrap();
    let prepare = || open().prepare(manifest, now(), RETIRE).unwrap();
    database.ingest("gone", "", 6000);
    database.ingest("kept", "", 1);
    assert_eq!(open().audit(manifest, now()).unwrap().0.delete, 6000);

    let (plan, _, prepared) = prepare();
    database
        .sql("SELECT pg_terminate_backend(pid, 60000) FROM pg_locks WHERE locktype = 'advisory'");
    assert!(prepared.apply(&plan).is_err(), "a sync went on without its lock");

    let (plan, _, prepared) = prepare();
    std::thread::scope(|scope| {
        let second = scope.spawn(|| prepare().0.audit().delete);
        let waiting = "SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND NOT granted";
        eventually("the second sync to wait", || (database.sql(waiting) == "1").then_some(()));
        prepared.apply(&plan).unwrap();
        assert_eq!(second.join().unwrap(), 0);
    });
    assert_eq!(database.visible(&open().filter(manifest, now()).unwrap()), "kept");
    pooler.assert_nothing_leaked(&database.0);
}

#[test]
fn corpora_that_share_a_table_leave_each_other_alone() {
    let Some(database) = Database::with(PLAIN) else { return };
    ["a", "b"].iter().for_each(|source| database.ingest(source, "", 1));
    database.sql("ALTER TABLE chunks ADD collection int; UPDATE chunks SET collection = id");
    let corpora = [("1", "a"), ("2", "b")].map(|(collection, source)| {
        let scope = [("collection".into(), collection.into())].into();
        (Table { scope, ..Table::named("chunks") }, release(source, &[(source, "", FRESH)]))
    });
    for &(ref table, manifest) in &corpora {
        assert_eq!(database.sync(table, manifest, RETIRE).unwrap().chunks, 1);
    }
    for &(ref table, manifest) in &corpora {
        let filter = database.filter(table, manifest).unwrap();
        assert_eq!(database.visible(&filter), manifest.release_id());
    }
    let whole = database.sync(&Table::named("chunks"), corpora[0].1, RETIRE);
    assert!(matches!(whole, Err(IndexError::Shared { .. })));
}

#[test]
fn names_and_ids_stay_text() {
    let odd = r#"o'd\d "%s" :name $1 ?; --é😀"#;
    let name = odd.replace('"', "\"\"");
    let stamp = |id: &str| {
        format!(
            "jsonb_build_object('source_id', $${id}$$, 'source_content_sha256', '{}')",
            digest("")
        )
    };
    let expired = format!("{odd}!");
    let tables = format!(
        r#"CREATE TABLE "{name}" ("{name}" text, "{name}!" jsonb, "{name}?" text DEFAULT $${odd}$$);
           INSERT INTO "{name}" VALUES ('1', {}), ('2', {}), ($${odd}$$, {})"#,
        stamp(odd),
        stamp(&expired),
        stamp("gone"),
    );
    let Some(database) = Database::with(&tables) else { return };
    let table = Table {
        id_column: Some(odd.into()),
        metadata_column: Some(expired.clone()),
        scope: [(format!("{odd}?"), odd.into())].into(),
        ..Table::named(odd)
    };
    let manifest = release(odd, &[(odd, "", FRESH), (&expired, "", EXPIRED)]);
    assert_eq!(database.sync(&table, manifest, RETIRE).unwrap().delete, 1);
    assert_eq!(database.audit(&table, manifest).chunks, 2);
    assert_eq!(database.visible(&database.filter(&table, manifest).unwrap()), odd);

    let from = Table::named("chunks").filter(&Filter::new(&manifest, now()), manifest.sha256).from;
    assert!(!from.contains(['%', ':', '$', '?']), "{from}");
}

#[test]
fn someone_elses_table_of_the_same_name_is_left_alone() {
    let Some(database) = Database::with(PLAIN) else { return };
    database.sql("CREATE TABLE ambitgate_releases (note text)");
    let synced = database.sync(&Table::named("chunks"), release("r1", &[("a", "", FRESH)]), ANY);
    assert!(matches!(synced, Err(IndexError::ForeignSideTable)));
}

#[test]
fn a_filtered_query_still_uses_the_vector_index() {
    let Some(database) = Database::with(PLAIN) else { return };
    let (table, manifest) = (Table::named("chunks"), release("r1", &[("a", "", FRESH)]));
    database.ingest("a", "", 2000);
    database.sql(
        "UPDATE chunks SET embedding = ARRAY[id, id % 7]::real[];
         CREATE INDEX nearest ON chunks USING hnsw (embedding vector_l2_ops); ANALYZE chunks",
    );
    database.sync(&table, manifest, ANY).unwrap();
    let SqlFilter { columns, from } = database.filter(&table, manifest).unwrap();
    let plan = database.sql(&format!(
        "EXPLAIN SELECT {columns} FROM {from} ORDER BY embedding <-> '[1,2]' LIMIT 20"
    ));
    assert!(plan.contains("Index Scan using nearest"), "{plan}");
}
