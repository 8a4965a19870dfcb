//! A stopped supervisor cannot see a revocation, so nothing inside may run meanwhile.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::time::{Duration, Instant};

use rustix::process::Signal;

use super::mediate::Workers;
use super::sys;

/// How often init looks at the supervisor.
pub const INTERVAL: Duration = Duration::from_millis(200);
/// A process can have a timer continue it, so the stop is repeated this often.
const REPEAT: Duration = Duration::from_millis(20);

/// Init's watch on its supervisor.
#[derive(Debug)]
pub struct Standstill {
    /// The supervisor's `/proc/self/stat`.
    stat: File,
    checked: Instant,
}

impl Standstill {
    pub fn new(stat: File) -> Self {
        Self { stat, checked: Instant::now() }
    }

    /// While the supervisor is stopped, stops every process and answers no call. Returns whether
    /// it was time to look.
    pub fn hold_if_due(&mut self, workers: &Workers) -> bool {
        if self.checked.elapsed() < INTERVAL {
            return false;
        }
        if self.is_stopped() {
            workers.pause(true);
            while self.is_stopped() {
                sys::signal_everyone(Signal::STOP);
                std::thread::sleep(REPEAT);
            }
            workers.pause(false);
            sys::signal_everyone(Signal::CONT);
        }
        self.checked = Instant::now();
        true
    }

    fn is_stopped(&self) -> bool {
        let mut stat = [0; 64];
        let length = self.stat.read_at(&mut stat, 0).unwrap_or(0);
        // The state follows the program's name, which may hold anything.
        stat[..length].rsplit(|byte| *byte == b')').next().is_some_and(|it| it.starts_with(b" T"))
    }
}
