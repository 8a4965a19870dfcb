//! `init`, `lease`, `policy`, `validate` and `schema`, as a user runs them.

mod commands;
mod validate;

use ambitgate_testkit::TestHome;

fn home() -> TestHome {
    TestHome::new(env!("CARGO_BIN_EXE_ambitgate"))
}
