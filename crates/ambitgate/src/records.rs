//! The list of every kind of record.

use std::sync::LazyLock;

use ambitgate_journal::{ClockConfirmed, KeyRotated, Pruned};

use crate::engine::{Evidence, Registry};
use crate::retention::Forgotten;
use crate::{approval, check, gate, lease, release, token};

pub(crate) fn registry() -> &'static Registry {
    static REGISTRY: LazyLock<Registry> = LazyLock::new(|| {
        let own = Registry::default().with::<KeyRotated>().with::<ClockConfirmed>();
        let own = own.with::<Pruned>().with::<Forgotten>();
        let layers = [
            release::register,
            lease::register,
            token::register,
            gate::register,
            approval::register,
            check::register,
        ];
        layers.into_iter().fold(own, |registry, register| register(registry))
    });
    &REGISTRY
}

impl Evidence for KeyRotated {
    fn summary(&self) -> String {
        format!("the log is now signed by {}", self.next)
    }
}

impl Evidence for ClockConfirmed {
    fn summary(&self) -> String {
        format!("the true time was {:.0}; time stands still until it gets here", self.clock)
    }
}

impl Evidence for Pruned {
    fn summary(&self) -> String {
        self.elsewhere.to_string()
    }
}
