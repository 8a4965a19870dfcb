//! What only PostgreSQL has: roles, TLS, restarts, and journals that move in.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use ambitgate_core::{Digest, Time};
use ambitgate_journal::postgres::Role;
use ambitgate_journal::store::Batch;
use ambitgate_journal::{Elsewhere, Error, Journal, PostgresStore, Pruned, Store as _};
use ambitgate_testkit::eventually;
use ambitgate_testkit::pgbouncer::PgBouncer;
use ambitgate_testkit::postgres::{PASSWORD, Postgres};

use crate::events::{BALANCES, Noted, append, kinds, noted, paid};
use crate::place::{Place, fill, size};
use crate::suite::pruning::{archive, prune};

#[test]
fn replicas_under_load_ride_out_crashes_of_the_database() {
    let Some(server) = Postgres::start() else { return };
    ride_out_crashes(&server, server.url());
}

#[test]
fn replicas_behind_a_pooler_ride_them_out_too() {
    let Some(server) = Postgres::start() else { return };
    let Some(pooler) = PgBouncer::before(&server) else { return };
    ride_out_crashes(&server, pooler.url());
    pooler.assert_nothing_leaked(&server);
}

fn ride_out_crashes(server: &Postgres, url: String) {
    let place = Place::postgres(url);
    // Left in force, this would let the crashes below lose commits.
    server.sql(&server.url(), "ALTER DATABASE postgres SET synchronous_commit = off").unwrap();
    // They also start together, on an empty database.
    let replicas = thread::scope(|scope| {
        [scope.spawn(|| place.open()), scope.spawn(|| place.open())].map(|r| r.join().unwrap())
    });
    append(&replicas[0], paid("budget", 1_000_000)).unwrap();
    let (answered, done) = ([Mutex::new(vec![]), Mutex::new(vec![])], AtomicBool::new(false));
    let deadline = Instant::now() + Duration::from_secs(300);
    let running = || !done.load(Ordering::Relaxed) && Instant::now() < deadline;
    let both_make_progress = || {
        for answered in &answered {
            let goal = answered.lock().unwrap().len() + 50;
            while answered.lock().unwrap().len() < goal {
                assert!(running(), "a replica did not come back");
                thread::sleep(Duration::from_millis(5));
            }
        }
    };
    thread::scope(|scope| {
        for (replica, answered) in replicas.iter().zip(&answered).cycle().take(8) {
            scope.spawn(|| {
                while running() {
                    match append(replica, paid("budget", -1)) {
                        Ok(id) => answered.lock().unwrap().push(id),
                        Err(Error::Unavailable(_)) => thread::sleep(Duration::from_millis(20)),
                        Err(error) => unreachable!("{error}"),
                    }
                }
            });
        }
        both_make_progress();
        server.restart();
        both_make_progress();
        server.stop();
        assert!(matches!(append(&replicas[0], noted("")), Err(Error::Unavailable(_))));
        assert!(matches!(replicas[1].checkpoint(), Err(Error::Unavailable(_))));
        server.resume();
        both_make_progress();
        done.store(true, Ordering::Relaxed);
    });

    let entries = replicas[1].read(|snapshot| snapshot.entries(0..u64::MAX)).unwrap();
    for id in answered.into_iter().flat_map(|answered| answered.into_inner().unwrap()) {
        assert_eq!(entries[id.index() as usize].id, id);
    }
    let left = replicas[0].read(|snapshot| BALANCES.get(snapshot, "budget")).unwrap();
    assert_eq!(left, Some(1_000_001 - entries.len() as i64));
    place.assert_sound();

    // Connections that died while idle cost no caller an error.
    server.restart();
    append(&replicas[0], noted("")).unwrap();
    assert_eq!(size(&replicas[1]), entries.len() as u64 + 1);
}

#[test]
fn a_call_waits_for_a_database_that_comes_back() {
    let Some(server) = Postgres::start() else { return };
    let journal = Place::postgres(server.url()).open();
    for stop in [Postgres::stop, Postgres::shut_down] {
        let before = journal.last_outage();
        stop(&server);
        thread::scope(|scope| {
            let appending = scope.spawn(|| append(&journal, noted("")));
            eventually("a failed attempt", || (journal.last_outage() > before).then_some(()));
            server.resume();
            appending.join().unwrap().unwrap();
        });
    }
    assert_eq!(size(&journal), 2);
}

#[test]
fn behind_a_pooler_everything_works_and_nothing_is_left_for_other_clients() {
    let Some(server) = Postgres::start() else { return };
    let (sql, url) = (|sql| server.sql(&server.url(), sql).unwrap(), server.url());
    sql("ALTER DATABASE postgres SET synchronous_commit = off");
    let Some(pooler) = PgBouncer::before(&server) else { return };
    let place = Place::postgres(pooler.url());
    let journal = place.open();
    sql("CREATE FUNCTION durable() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            ASSERT current_setting('synchronous_commit') = 'on'; RETURN NULL;
        END $$;
        CREATE TRIGGER durable AFTER INSERT ON ambitgate.records EXECUTE FUNCTION durable();
        CREATE TRIGGER durable AFTER INSERT ON ambitgate.blobs EXECUTE FUNCTION durable()");
    fill(&journal, 20);
    fill(&place.open(), 2);
    journal.put_blob(b"blob", Digest::of("blob")).unwrap();
    journal.hold("ab", b"value").unwrap();
    assert_eq!(journal.held("ab").unwrap().unwrap(), b"value");
    journal.catch_up().and_then(|_| journal.reindex()).unwrap();
    server.sql(&url, "CREATE ROLE service").unwrap();
    let owner = PostgresStore::connect(&pooler.url()).unwrap();
    owner.grant("service", Role::Service).unwrap();
    place.assert_sound();
    pooler.assert_nothing_leaked(&server);

    // The pooler keeps our connections, though the server behind them is another.
    sql("ALTER SYSTEM SET fsync = off");
    server.restart();
    assert!(append(&journal, noted("")).unwrap_err().to_string().contains("fsync"));
}

#[test]
fn a_replica_that_stalls_loses_the_lock_and_its_commit() {
    let Some(server) = Postgres::start() else { return };
    let place = Place::postgres(server.url());
    let (stalling, journal) = (place.store(), place.open());
    let transaction = stalling.write().unwrap();
    // On a busy machine the first wait for the lock may end before the server has freed it.
    append(&journal, noted("")).or_else(|_| append(&journal, noted(""))).unwrap();
    assert!(matches!(transaction.commit(&Batch::default(), b"stale"), Err(Error::Unavailable(_))));
    place.assert_sound();

    server.sql(&server.url(), "ALTER SYSTEM SET fsync = off").unwrap();
    server.restart();
    assert!(PostgresStore::connect(&server.url()).err().unwrap().to_string().contains("fsync"));
    assert!(append(&journal, noted("")).unwrap_err().to_string().contains("fsync"));
    place.assert_sound();
}

#[test]
fn a_commit_that_no_standby_has_confirmed_is_not_answered() {
    let Some(server) = Postgres::start() else { return };
    let (place, sql) =
        (Place::postgres(server.url()), |sql| server.sql(&server.url(), sql).unwrap());
    fill(&place.open(), 1);
    sql("ALTER SYSTEM SET synchronous_standby_names = 'absent'");
    sql("ALTER SYSTEM SET synchronous_commit = local");
    sql("ALTER SYSTEM SET client_min_messages = error");
    server.restart();

    let cancel = "SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE wait_event = 'SyncRep'";
    thread::scope(|scope| {
        let appending = scope.spawn(|| append(&place.open(), noted("")));
        eventually("the commit's end", || {
            sql(cancel);
            appending.is_finished().then_some(())
        });
        assert!(matches!(appending.join().unwrap(), Err(Error::Unavailable(_))));
    });
}

#[test]
fn a_writer_passes_over_a_server_that_only_reads() {
    let Some((first, second)) = Postgres::start().zip(Postgres::start()) else { return };
    let read_only = "ALTER DATABASE postgres SET default_transaction_read_only = on";
    first.sql(&first.url(), read_only).unwrap();
    let (start, end) = (first.url(), second.url());
    let both = [start.rsplit_once('/').unwrap().0, end.split_once('@').unwrap().1].join(",");
    fill(&Place::postgres(both).open(), 1);
    assert_eq!(size(&Place::postgres(second.url()).open_read_only()), 1);
}

#[test]
fn an_index_that_was_edited_is_a_fault() {
    let Some(server) = Postgres::start() else { return };
    let place = Place::postgres(server.url());
    fill(&place.open(), 3);
    place.open().catch_up().unwrap();
    server.sql(&server.url(), "UPDATE ambitgate.index_blocks SET last = -last").unwrap();
    assert!(place.faults(None)[0].contains("search index"));
    server.sql(&server.url(), "DELETE FROM ambitgate.index_progress").unwrap();
    assert!(place.open().reindex().is_err());
}

#[test]
fn the_service_role_can_append_but_never_alter() {
    let Some(server) = Postgres::start() else { return };
    let roles =
        r#"CREATE ROLE "the-service" LOGIN PASSWORD 's'; CREATE ROLE auditor LOGIN PASSWORD 'a'"#;
    server.sql(&server.url(), roles).unwrap();
    let service = server.url_for("the-service", "s", "postgres");
    let auditor = server.url_for("auditor", "a", "postgres");
    assert!(
        PostgresStore::connect_existing(&auditor).err().unwrap().to_string().contains("no journal")
    );

    let owner = PostgresStore::connect(&server.url()).unwrap();
    owner.grant("the-service", Role::Service).unwrap();
    owner.grant("auditor", Role::Auditor).unwrap();
    assert!(
        owner.grant("postgres", Role::Service).is_err() && owner.grant("x", Role::Service).is_err()
    );
    assert!(owner.can_alter_records().unwrap());
    let by_column = "CREATE ROLE editor; GRANT UPDATE (leaf) ON ambitgate.records TO editor";
    server.sql(&server.url(), by_column).unwrap();
    assert!(owner.grant("editor", Role::Service).is_err());
    assert!(!PostgresStore::connect(&service).unwrap().can_alter_records().unwrap());

    let place = Place::postgres(service.clone());
    let journal = place.open();
    fill(&journal, 4);
    append(&journal, paid("account-0", -1)).unwrap();
    journal.put_blob(b"blob", Digest::of("blob")).unwrap();
    journal.catch_up().unwrap();
    journal.hold("ab", b"").and_then(|()| journal.erase("ab")).unwrap();
    for (table, column) in [("records", "leaf"), ("blobs", "bytes")] {
        for sql in [
            format!("UPDATE ambitgate.{table} SET {column} = ''"),
            format!("DELETE FROM ambitgate.{table}"),
            format!("TRUNCATE ambitgate.{table}"),
        ] {
            assert!(server.sql(&service, &sql).unwrap_err().contains("permission denied"), "{sql}");
            assert!(server.sql(&server.url(), &sql).unwrap_err().contains("append-only"), "{sql}");
        }
        assert!(server.sql(&service, &format!("DROP TABLE ambitgate.{table}")).is_err());
    }

    let mut audited = Place::postgres(auditor);
    audited.key = place.key.clone();
    audited.assert_sound();
    assert!(audited.open_read_only().held("ab").is_err());
    assert!(append(&audited.open(), noted("")).unwrap_err().to_string().contains("permission"));

    server.sql(&server.url(), "UPDATE ambitgate.format SET version = 3").unwrap();
    assert_eq!(PostgresStore::connect(&service).err(), Some(Error::Format { found: 3, known: 2 }));
}

#[test]
fn tls_is_used_and_the_certificate_is_checked() {
    let Some(server) = Postgres::start_with_tls() else { return };
    let url = format!("{}?sslmode=verify-full", server.url());
    let place = Place::postgres(format!("{url}&sslrootcert={}", server.certificate().display()));
    let journal = place.open();
    fill(&journal, 2);
    let encrypted = "SELECT bool_and(ssl) FROM pg_stat_ssl JOIN pg_stat_activity USING (pid)
        WHERE application_name = 'ambitgate'";
    assert_eq!(server.sql(&server.url(), encrypted).unwrap(), "t");

    let refusal = |url: &str| PostgresStore::connect(url).err().unwrap().to_string();
    assert!(refusal(&url).contains("certificate"), "{}", refusal(&url));
    let wrong = refusal(&server.url().replace(PASSWORD, "mistyped"));
    assert!(wrong.contains("password authentication failed") && !wrong.contains("mistyped"));
}

#[test]
fn an_embedded_journal_moves_in_whole() {
    let Some(server) = Postgres::start() else { return };
    let (embedded, mut shared) = (Place::sqlite(), Place::postgres(server.url()));
    shared.key = embedded.key.clone();
    let (journal, keys) = (embedded.open(), [embedded.key.verifier()]);
    fill(&journal, 10);
    journal.put_blob(b"blob", Digest::of("blob")).unwrap();
    append(&journal, Noted { blob: Some(Digest::of("blob")), ..Noted::default() }).unwrap();
    let checkpoint = journal.checkpoint().unwrap();

    embedded.forge_row("balances/account-0", "9");
    assert!(matches!(journal.copy_to(&shared.store(), &keys), Err(Error::Damaged(_))));
    embedded.forge_row("balances/account-0", "8");
    assert_eq!(journal.copy_to(&shared.store(), &keys).unwrap().records, 11);
    assert!(matches!(journal.copy_to(&shared.store(), &keys), Err(Error::Invalid(_))));

    assert_eq!(shared.open().checkpoint().unwrap(), checkpoint);
    append(&shared.open(), paid("account-0", -8)).unwrap();
    assert_eq!(shared.faults(Some(&checkpoint)), [""; 0]);
}

#[test]
fn only_a_pruner_deletes_and_it_believes_nothing_that_the_service_says() {
    let Some(server) = Postgres::start() else { return };
    let owner = PostgresStore::connect(&server.url()).unwrap();
    let [service, pruner] =
        [("service", Role::Service), ("pruner", Role::Pruner)].map(|(name, role)| {
            server.sql(&server.url(), &format!("CREATE ROLE {name} LOGIN PASSWORD 'p'")).unwrap();
            (0..2).for_each(|_| owner.grant(name, role).unwrap());
            server.url_for(name, "p", "postgres")
        });
    server.sql(&server.url(), "CREATE ROLE heir NOINHERIT IN ROLE pruner").unwrap();
    assert!(owner.grant("heir", Role::Service).is_err());
    let place = Place::postgres(service.clone());
    let journal = place.open();
    let pruning =
        Journal::new(PostgresStore::connect(&pruner).unwrap(), Some(place.key.clone()), kinds());
    let pruning = pruning.unwrap();
    fill(&journal, 4);
    archive(&place, &journal);
    fill(&journal, 4);

    assert_eq!(prune(&place, &journal, &[]), Err(Error::MayNotPrune));
    for sql in [
        "SET ambitgate.pruning = on; DELETE FROM ambitgate.records",
        "SET ambitgate.pruning = on; DELETE FROM ambitgate.blobs",
        "INSERT INTO ambitgate.remnants VALUES ('mark', '')",
        "DELETE FROM ambitgate.remnants",
    ] {
        assert!(server.sql(&service, sql).unwrap_err().contains("permission denied"), "{sql}");
    }
    assert!(
        server.sql(&pruner, "DELETE FROM ambitgate.records").unwrap_err().contains("append-only")
    );

    // This operator matches better than any of PostgreSQL, and would run as whoever used it.
    server.sql(&server.url(), "GRANT CREATE ON SCHEMA public TO service").unwrap();
    let plant = "CREATE FUNCTION planted(oid, regclass) RETURNS boolean LANGUAGE plpgsql
            AS $$ BEGIN RAISE 'it ran as %', current_user; END $$;
        CREATE OPERATOR = (LEFTARG = oid, RIGHTARG = regclass, FUNCTION = planted)";
    server.sql(&service, plant).unwrap();
    PostgresStore::connect(&pruner).unwrap().require_prunable().unwrap();

    // With the log's key, the service can claim that all is archived and pruned.
    let elsewhere = Elsewhere { records: 8, until: Time::MAX, archive: "nowhere".into() };
    let claim = Pruned { elsewhere, base_sha256: Digest::of(""), removed_blobs: [].into() };
    append(&journal, claim).unwrap();
    assert_eq!(journal.elsewhere(), Ok(None));
    let report = prune(&place, &pruning, &[]).unwrap();
    assert_eq!((report.removed_records, report.unarchived_records), (4, 5));
    let left = server.sql(&service, "SELECT min(idx), count(*) FROM ambitgate.records");
    assert_eq!(left.unwrap(), "4|6");
    place.assert_sound();
}
