//! Stands in for the command towards the user's shell: its terminal, its signals and Ctrl-Z.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};

use ambitgate::Result;
use ambitgate_sandbox::{Relay, Signal, Signals};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::retry_on_intr;
use rustix::process::{getpid, kill_current_process_group, kill_process};

use super::{Confined, Update};
use crate::{Outcome, failed};

pub fn attend(
    process: &Confined,
    signals: &Signals,
    mut tell: impl FnMut(&str),
) -> Result<Outcome> {
    let mut relay: Option<Relay> = None;
    loop {
        let watched = [process.0.as_fd(), signals.as_fd()];
        let ready = match &mut relay {
            Some(relay) => relay.until_readable(watched),
            None => until_readable(watched),
        };
        let [has_update, has_signal] = ready.map_err(failed)?;
        while has_signal && let Some(signal) = signals.take() {
            pass_on(signal, process, relay.as_mut());
        }
        if !has_update {
            continue;
        }
        match process.receive()? {
            (Update::Terminal, mut attached) => {
                relay = attached.pop().map(Relay::new).transpose().map_err(failed)?;
            }
            (Update::Notice(notice), _) => {
                relay.iter_mut().for_each(Relay::pause);
                tell(&notice);
                relay.iter_mut().for_each(Relay::resume);
            }
            (Update::Stopped, _) => match relay.as_mut().map(Relay::was_asked_to_suspend) {
                // The key never reached the user's terminal, so its signal is sent by hand.
                Some(true) => drop(kill_current_process_group(Signal::TSTP)),
                Some(false) => process.signal(Signal::CONT),
                None => {}
            },
            (Update::Frozen, _) => {
                relay.iter_mut().for_each(Relay::pause);
                let _ = kill_process(getpid(), Signal::STOP);
            }
            // The terminal is the user's again, so that Ctrl-C is a signal.
            (Update::Emptied, _) => relay = None,
            (Update::Finished(outcome), _) => return *outcome,
        }
    }
}

fn pass_on(signal: Signal, process: &Confined, relay: Option<&mut Relay>) {
    match (signal, relay) {
        // A stopped supervisor cannot see a revocation, so nothing inside may run meanwhile.
        (Signal::TSTP, _) => process.signal(Signal::STOP),
        (Signal::WINCH, Some(relay)) => relay.resize(),
        (Signal::CONT, Some(relay)) => {
            relay.resume();
            process.signal(signal);
        }
        _ => process.signal(signal),
    }
}

fn until_readable(watched: [BorrowedFd; 2]) -> io::Result<[bool; 2]> {
    let mut watched = watched.map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN));
    retry_on_intr(|| poll(&mut watched, None))?;
    Ok(watched.map(|fd| !fd.revents().is_empty()))
}
