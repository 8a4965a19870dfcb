//! The inside looks like a machine to programs that do not go by `$HOME` alone.

use ambitgate_testkit::Outcome;

use crate::fixture::User;

#[test]
fn the_user_s_entry_in_passwd_names_the_private_home() {
    let user = User::ordinary();
    user.hand_over();
    let script =
        "test \"$(getent passwd $(id -u) | cut -d: -f6)\" = $HOME && ! echo >> /etc/passwd";
    user.sh("getent id cut", "", script).exits(0);
}

#[test]
fn the_certificates_that_variables_name_are_there() {
    let user = User::new();
    let write = |path, text| user.write(path, text).canonicalize().unwrap();
    let bundle = write("../user/company/ca.pem", "bundle\n");
    let one = write("../user/certs/one.pem", "one\n");
    let other = write("../user/company/other", "other\n");
    let script = format!(
        "cat $SSL_CERT_FILE $SSL_CERT_DIR/one.pem {other}
         ambitgate run --env SSL_CERT_FILE={other} -- cat {other}",
        other = other.display()
    );
    let mut command = user.sh_command("cat", "", &script);
    command.env("SSL_CERT_FILE", bundle).env("SSL_CERT_DIR", one.parent().unwrap());
    assert_eq!(Outcome::of(&mut command).exits(1).stdout, "bundle\none\n");
}

#[test]
fn git_knows_the_user_with_system_settings_off_or_from_variables() {
    let user = User::new();
    let script = "GIT_CONFIG_NOSYSTEM=1 git var GIT_COMMITTER_IDENT; git var GIT_AUTHOR_IDENT";
    let mut command = user.sh_command("git", "--read **", script);
    Outcome::of(command.env("GIT_AUTHOR_NAME", "Other"))
        .exits(0)
        .says("Test User <user@example.test>")
        .says("Other <user@example.test>");
}
