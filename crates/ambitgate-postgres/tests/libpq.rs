//! The same URL, variables and files for the real `psql` and for us.

#![expect(clippy::unwrap_used, reason = "a failure here is a failed test")]

use std::fs;
use std::os::unix::fs::PermissionsExt as _;

use ambitgate_postgres::Address;
use ambitgate_testkit::pgbouncer::PgBouncer;
use ambitgate_testkit::postgres::{PASSWORD, Postgres};
use tokio_postgres::SimpleQueryMessage;

use self::Expected::{Both, Neither, OnlyPsql};

/// All that the settings can change about a session.
const SESSION: &str = "
    SELECT concat_ws(' ', current_user, current_database(), coalesce(version, 'plain'), client_dn,
        CASE WHEN inet_server_addr() IS NULL THEN 'socket' END,
        replace(current_setting('application_name'), 'psql', 'ambitgate'),
        current_setting('work_mem'), current_setting('TimeZone'), current_setting('DateStyle'))
    FROM pg_stat_ssl WHERE pid = pg_backend_pid()";

const NEW_KEY: &str = "-config /dev/null -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc";
const AS_CA: &str = "-addext basicConstraints=critical,CA:TRUE";

enum Expected {
    /// Both get the same session, whose description has this text.
    Both(&'static str),
    /// Neither connects, and our error has this text.
    Neither(&'static str),
    /// We refuse, with this text.
    OnlyPsql(&'static str),
}

/// In each case, variables come before the URL as in a shell. `$U` is a whole URL, `$L` the login,
/// `$H` and `$P` the server's address and port, and `$D` its folder, which is also `HOME`.
#[track_caller]
fn compare(server: &Postgres, cases: &[(&str, Expected)]) {
    let (address, folder) = (server.address(), server.path("").display().to_string());
    let mut wrong = Vec::new();
    for (case, expected) in cases {
        let line =
            (case.replace("$U", &server.url()).replace("$L", &format!("postgres:{PASSWORD}")))
                .replace("$H", &address.ip().to_string())
                .replace("$P", &address.port().to_string())
                .replace("$D", folder.trim_end_matches('/'));
        let (variables, url) = line.rsplit_once(' ').unwrap_or(("", &line));
        let mut variables =
            Vec::from_iter(variables.split(' ').filter_map(|it| it.split_once('=')));
        variables.push(("HOME", &folder));
        let (theirs, ours) = (server.sql_with(&variables, url, SESSION), session(&variables, url));
        let holds = match (expected, &theirs, &ours) {
            (Both(text), Ok(theirs), Ok(ours)) => theirs == ours && ours.contains(text),
            (Neither(text), Err(_), Err(ours)) | (OnlyPsql(text), Ok(_), Err(ours)) => {
                ours.contains(text) && !ours.contains(PASSWORD)
            }
            _ => false,
        };
        if !holds {
            wrong.push(format!("{case}\n  psql: {theirs:?}\n  ours: {ours:?}"));
        }
    }
    assert!(wrong.is_empty(), "\n{}", wrong.join("\n"));
}

fn session(variables: &[(&str, &str)], url: &str) -> Result<String, String> {
    let variable = |name: &str| variables.iter().find(|it| it.0 == name).map(|it| it.1.to_owned());
    let address = Address::parse_in(url, &variable).map_err(|error| error.to_string())?;
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let connection = address.connect().await.map_err(|error| error.to_string())?;
        assert!(!connection.is_pooled);
        let answer = connection.client.simple_query(SESSION).await.unwrap();
        let SimpleQueryMessage::Row(row) = &answer[1] else { unreachable!() };
        Ok(row.get(0).unwrap().to_owned())
    })
}

/// Makes `NAME.crt` and `NAME.key`.
fn issue(server: &Postgres, name: &str, options: &str) {
    server.openssl(&format!("req -x509 {NEW_KEY} -keyout {name}.key -out {name}.crt {options}"));
}

fn present(server: &Postgres, name: &str) {
    server.configure(&format!(
        "ssl = on\nssl_cert_file = '../{name}.crt'\nssl_key_file = '../{name}.key'"
    ));
    server.restart();
}

#[test]
fn the_url_comes_before_the_service_and_that_before_the_variables() {
    let Some(server) = Postgres::start() else { return };
    server.configure(&format!("unix_socket_directories = '{}'", server.path("").display()));
    server.restart();
    server.database("other");
    server.sql(&server.url(), r"CREATE ROLE ann LOGIN PASSWORD 'a:b\c+d'").unwrap();
    let (host, port) = (server.address().ip(), server.address().port());
    let services = format!(
        "# ours\n[first]\ndbname=absent\n\n[db]\nhost={host}\nport={port}\nuser=postgres\n\
         password={PASSWORD}\n  dbname=other\ndbname=absent\n[last]\nservice=db\n"
    );
    server.write(".pg_service.conf", &services);
    server.write("etc/pg_service.conf", &services.replace("[db]", "[shared]"));
    server.write(
        ".pgpass",
        &format!("#\n{host}:1:*:ann:no\n*:{port}:other:ann:a\\:b\\\\c+d\n*:*:*:ann:no\n"),
    );
    server.write("open", &format!("*:*:*:*:{PASSWORD}"));
    server.write("closed", &format!("*:*:*:*:{PASSWORD}"));
    fs::set_permissions(server.path("open"), fs::Permissions::from_mode(0o644)).unwrap();
    compare(
        &server,
        &[
            ("$U", Both("postgres postgres plain ambitgate")),
            ("postgresql://$L@$H:$P", Both("postgres postgres")),
            ("PGHOST=$H PGPORT=$P PGDATABASE=other postgres://$L@", Both("postgres other")),
            ("PGHOSTADDR=$H PGPORT=$P postgres://$L@/other", Both("other")),
            ("PGPORT=$P postgres://$L@$H/other", Both("other")),
            ("PGUSER=ann PGPASSWORD=a:b\\c+d postgres://$H:$P/postgres", Both("ann postgres")),
            (
                "PGHOST=$D/absent PGPORT=1 PGUSER=ann PGPASSWORD=no PGDATABASE=other $U",
                Both("postgres postgres"),
            ),
            ("postgres://ann:a%3Ab%5Cc+d@$H:$P/%6Fther", Both("ann other")),
            (
                "postgres://ann@$H:1/absent?port=$P&dbname=other&password=a:b%5Cc+d",
                Both("ann other"),
            ),
            ("$U?application_name=a@b", Both("a@b")),
            ("PGHOST=$D PGSSLMODE=verify-full postgres://$L@:$P", Both("plain socket")),
            ("postgres://$L@/other?host=$D/absent,$D&port=$P", Both("socket")),
            (
                "postgres://$L@/other?host=$D/absent,$H&port=1,$P&load_balance_hosts=random",
                Both("other"),
            ),
            ("postgres://$L@/other?host=$H,$H,$H&port=$P,$P", Neither("port must have one number")),
            ("PGPORT=x postgres://$L@$H", Neither("port (from PGPORT) must be a number")),
            (
                "PGAPPNAME=mine PGTZ=Asia/Tokyo PGDATESTYLE=German $U",
                Both("mine 4MB Asia/Tokyo German"),
            ),
            ("PGOPTIONS=-cwork_mem=7MB $U", Both("7MB")),
            ("PGOPTIONS=-cwork_mem=7MB $U?options=", Both("4MB")),
            (
                "$U?options=-c%20work_mem%3D9MB&keepalives_count=3&tcp_user_timeout=9000",
                Both("9MB"),
            ),
            ("PGCONNECT_TIMEOUT=soon $U", Neither("PGCONNECT_TIMEOUT")),
            ("PGCONNECT_TIMEOUT=0 PGGSSENCMODE=disable PGCLIENTENCODING=UTF8 $U", Both("")),
            ("$U?pgbouncer=true", Neither("pgbouncer")),
            // A server that is no standby.
            ("PGTARGETSESSIONATTRS=primary $U", Both("")),
            ("PGTARGETSESSIONATTRS=prefer-standby $U", Both("")),
            ("PGTARGETSESSIONATTRS=standby $U", Neither("not a standby")),
            ("PGTARGETSESSIONATTRS=read-only $U", Neither("not read only")),
            // The password file.
            ("postgres://ann@$H:$P/other", Both("ann other")),
            ("postgres://ann@$H:$P/postgres", Neither("password authentication failed")),
            ("PGPASSWORD=no postgres://ann@$H:$P/other", Neither("password authentication failed")),
            ("PGPASSFILE=$D/closed postgres://postgres@$H:$P", Both("")),
            ("PGPASSFILE=$D/open postgres://postgres@$H:$P", Neither("0600")),
            // The service file.
            ("PGSERVICE=db PGDATABASE=absent postgres://", Both("postgres other")),
            ("PGSERVICE=first postgres:///postgres?service=db", Both("postgres postgres")),
            ("PGSYSCONFDIR=$D/etc postgres://?service=shared", Both("other")),
            ("PGSERVICEFILE=$D/etc/pg_service.conf postgres://?service=shared", Both("other")),
            ("$U?service=absent", Neither("no service")),
            ("$U?service=last", Neither("line 13")),
            // A server without TLS.
            ("PGSSLMODE=prefer $U", Both("plain")),
            ("PGSSLMODE=require $U", Neither("does not support TLS")),
            ("PGSSLMODE=verify-full $U", Neither("does not support TLS")),
            ("PGSSLMODE=verify-full $U?sslmode=disable", Both("plain")),
            ("PGREQUIRESSL=1 $U", Neither("does not support TLS")),
            ("$U?ssl=true", Neither("does not support TLS")),
            ("PGSSLMODE=yes $U", Neither("sslmode (from PGSSLMODE)")),
            ("PGCHANNELBINDING=require $U", Neither("channel binding")),
            ("postgres://$L@db.test:$P?hostaddr=$H", Both("plain")),
            // What we cannot honour.
            (
                "PGREQUIREAUTH=scram-sha-256 $U",
                OnlyPsql("require_auth (from PGREQUIREAUTH) is not supported"),
            ),
            ("PGREQUIREPEER=nobody $U", OnlyPsql("PGREQUIREPEER")),
            ("PGCLIENTENCODING=LATIN1 $U", OnlyPsql("PGCLIENTENCODING")),
            ("PGGSSENCMODE=require $U", Neither("PGGSSENCMODE")),
            ("$U?sslcrldir=$D", OnlyPsql("sslcrldir")),
        ],
    );
}

#[test]
fn a_self_signed_certificate_is_its_own_root() {
    let Some(server) = Postgres::start() else { return };
    // As `openssl req -x509` makes one by default: marked as a CA, and named only by its CN.
    issue(&server, "own", &format!("-subj /CN=db.test {AS_CA}"));
    issue(&server, "twin", &format!("-subj /CN=db.test {AS_CA}"));
    present(&server, "own");
    let named = "postgres://$L@db.test:$P?hostaddr=$H";
    compare(
        &server,
        &[
            (&format!("PGSSLMODE=verify-full PGSSLROOTCERT=$D/own.crt {named}"), Both("TLSv1.3")),
            (&format!("PGSSLMODE=require PGSSLROOTCERT=$D/own.crt {named}"), Both("TLSv1.3")),
            (
                &format!("PGSSLMODE=verify-full PGSSLROOTCERT=$D/twin.crt {named}"),
                Neither("certificate"),
            ),
            (&format!("PGSSLMODE=verify-full {named}"), Neither("sslrootcert")),
            (&format!("PGSSLROOTCERT=system {named}"), Neither("certificate")),
            ("$U?sslmode=verify-full&sslrootcert=$D/own.crt", Neither("verify-ca")),
            ("$U?sslmode=verify-ca&sslrootcert=$D/own.crt", Both("TLSv1.3")),
            ("$U?sslmode=verify-ca&sslrootcert=$D/twin.crt", Neither("certificate")),
            ("$U?sslmode=verify-ca&sslrootcert=$D/absent.crt", Neither("absent.crt")),
            ("$U?sslmode=verify-ca", Neither("sslrootcert")),
            ("$U?sslmode=prefer&sslrootcert=system", Neither("too weak")),
            ("$U?sslmode=prefer&sslnegotiation=direct", Neither("too weak")),
            (
                "$U?sslmode=verify-ca&sslrootcert=$D/own.crt&sslnegotiation=direct&sslsni=0",
                Both("TLS"),
            ),
            ("$U?sslmode=prefer&channel_binding=require", Both("TLSv1.3")),
            ("$U?sslmode=prefer&ssl_max_protocol_version=TLSv1.2", Both("TLSv1.2")),
            (
                "$U?sslmode=prefer&ssl_max_protocol_version=TLSv1.1",
                Neither("ssl_max_protocol_version"),
            ),
            ("$U?sslmode=prefer&sslrootcert=$D/twin.crt", Both("plain")),
            ("$U?sslmode=allow", Both("plain")),
            ("$U?sslmode=disable&sslrootcert=$D/absent.crt", Both("plain")),
            // Where we are stricter.
            ("$U?sslmode=require", OnlyPsql("sslrootcert")),
            ("$U?sslmode=require&sslrootcert=$D/own.crt", OnlyPsql("verify-ca")),
        ],
    );

    server.write(".postgresql/root.crt", &fs::read_to_string(server.path("own.crt")).unwrap());
    server.write("data/pg_hba.conf", "hostssl all all all scram-sha-256");
    server.restart();
    compare(
        &server,
        &[
            (&format!("PGSSLMODE=verify-full {named}"), Both("TLSv1.3")),
            ("$U", Both("TLSv1.3")),
            ("$U?sslmode=allow", Both("TLSv1.3")),
            ("$U?sslmode=disable", Neither("pg_hba.conf")),
        ],
    );

    issue(
        &server,
        "old",
        "-subj /CN=db.test -not_before 20200101000000Z -not_after 20210101000000Z",
    );
    present(&server, "old");
    compare(&server, &[("$U?sslmode=verify-ca&sslrootcert=$D/old.crt", Neither("xpired"))]);

    issue(&server, "first", "-subj /CN=db.test -x509v1");
    present(&server, "first");
    let first = format!("PGSSLMODE=verify-full PGSSLROOTCERT=$D/first.crt {named}");
    compare(&server, &[(&first, Both("TLSv1.3"))]);
}

#[test]
fn a_private_authority_vouches_for_names_and_clients_and_revokes() {
    let Some(server) = Postgres::start() else { return };
    issue(&server, "ca", &format!("-subj /CN=ca {AS_CA}"));
    issue(&server, "stranger", &format!("-subj /CN=ca {AS_CA}"));
    let by_ca = "-CA ca.crt -CAkey ca.key";
    issue(
        &server,
        "wild",
        &format!("{by_ca} -subj /CN=db.test -addext subjectAltName=DNS:*.db.test"),
    );
    issue(&server, "bare", &format!("{by_ca} -subj /CN=*.db.test"));
    issue(&server, "first", &format!("{by_ca} -subj /CN=a.db.test -x509v1"));
    issue(&server, "client", &format!("{by_ca} -subj /CN=postgres -x509v1"));
    let url = |host: &str, more: &str| {
        format!(
            "PGSSLMODE=verify-full PGSSLROOTCERT=$D/ca.crt postgres://$L@{host}:$P?hostaddr=$H{more}"
        )
    };
    for name in ["bare", "wild"] {
        present(&server, name);
        compare(
            &server,
            &[
                (&url("a.db.test", ""), Both("TLSv1.3")),
                (&url("A.DB.test", ""), Both("TLSv1.3")),
                (&url("db.test", ""), Neither("verify-ca")),
                (&url("a.b.db.test", ""), Neither("verify-ca")),
                (&url("$H", ""), Neither("verify-ca")),
                (&url("db.test", "&sslmode=verify-ca"), Both("TLSv1.3")),
                (&url("a.db.test", "&sslrootcert=$D/stranger.crt"), Neither("certificate")),
                (
                    &url("db.test", "&sslrootcert=$D/stranger.crt&sslmode=verify-ca"),
                    Neither("certificate"),
                ),
            ],
        );
    }

    server.write(
        "ca.cnf",
        "[ca]\ndefault_ca=it\n[it]\ndatabase=index\ncrlnumber=number\ndefault_md=sha256",
    );
    server.write("index", "");
    server.write("number", "01");
    let ca = "ca -config ca.cnf -cert ca.crt -keyfile ca.key";
    server.openssl(&format!("{ca} -gencrl -crldays 1 -out empty.crl"));
    server.openssl(&format!("{ca} -revoke wild.crt"));
    server.openssl(&format!("{ca} -gencrl -crldays 1 -out revoked.crl"));
    compare(
        &server,
        &[
            (&url("a.db.test", "&sslcrl=$D/empty.crl"), Both("TLSv1.3")),
            (&url("a.db.test", "&sslcrl=$D/revoked.crl"), Neither("Revoked")),
            (&url("db.test", "&sslcrl=$D/revoked.crl&sslmode=verify-ca"), Neither("Revoked")),
            (&url("a.db.test", "&sslcrl=$D/absent.crl"), OnlyPsql("absent.crl")),
        ],
    );

    present(&server, "first");
    compare(&server, &[(&url("a.db.test", ""), OnlyPsql("version 1"))]);

    let limited = "-addext nameConstraints=permitted;DNS:team.test";
    issue(&server, "team", &format!("-subj /CN=team {AS_CA} {limited}"));
    issue(&server, "beyond", "-CA team.crt -CAkey team.key -subj /CN=a.db.test");
    present(&server, "beyond");
    compare(&server, &[(&url("a.db.test", "&sslrootcert=$D/team.crt"), Neither("certificate"))]);

    server.configure("ssl_ca_file = '../ca.crt'");
    server.write("data/pg_hba.conf", "hostssl all all all cert");
    present(&server, "wild");
    let client = "&sslcert=$D/client.crt&sslkey=$D/client.key";
    compare(
        &server,
        &[
            (&url("a.db.test", client), Both("/CN=postgres")),
            (&url("a.db.test", ""), Neither("certificate")),
        ],
    );
    for kind in ["crt", "key"] {
        let text = fs::read_to_string(server.path(&format!("client.{kind}"))).unwrap();
        server.write(&format!(".postgresql/postgresql.{kind}"), &text);
    }
    compare(
        &server,
        &[
            (&url("a.db.test", ""), Both("/CN=postgres")),
            (&url("a.db.test", "&sslcertmode=disable"), Neither("certificate")),
            (&url("a.db.test", "&sslcertmode=require"), OnlyPsql("sslcertmode")),
        ],
    );
}

#[test]
fn a_standby_is_chosen_or_passed_over() {
    let Some((standby, primary)) = Postgres::start().zip(Postgres::start()) else { return };
    standby.sql(&standby.url(), "ALTER DATABASE postgres SET work_mem = '5MB'").unwrap();
    standby.shut_down();
    standby.write("data/standby.signal", "");
    standby.resume();
    let other = primary.address();
    for hosts in [format!("$H:$P,{other}"), format!("{other},$H:$P")] {
        let url = |wanted| format!("postgres://$L@{hosts}?target_session_attrs={wanted}");
        compare(
            &standby,
            &[
                (&url("any"), Both("")),
                (&url("read-write"), Both("4MB")),
                (&url("primary"), Both("4MB")),
                (&url("read-only"), Both("5MB")),
                (&url("standby"), Both("5MB")),
                (&url("prefer-standby"), Both("5MB")),
            ],
        );
    }
}

#[test]
fn a_pooler_is_recognised() {
    let Some(server) = Postgres::start() else { return };
    let Some(pooler) = PgBouncer::before(&server) else { return };
    let address = Address::parse_in(&pooler.url(), &|_| None).unwrap();
    assert!(tokio::runtime::Runtime::new().unwrap().block_on(address.connect()).unwrap().is_pooled);
}
