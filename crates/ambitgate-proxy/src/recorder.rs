//! The thread that records decisions. All that wait when a commit starts share it.

use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};

use ambitgate::check::{Check, Checked, permit_each};
use ambitgate::lease::{Action, Origin};
use ambitgate::{Engine, Result};
use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::refusal::failed;
use super::session::Session;

/// Other writers wait while a commit holds the journal's lock.
const MAX_PER_COMMIT: usize = 256;

pub(super) struct Recorder {
    engine: Engine,
    /// Started by the first decision.
    thread: Mutex<Option<(mpsc::Sender<Question>, JoinHandle<()>)>>,
}

struct Question {
    session: Arc<Session>,
    action: Action,
    answer: oneshot::Sender<Result<Checked>>,
}

impl Recorder {
    pub fn new(engine: Engine) -> Self {
        Self { engine, thread: Mutex::default() }
    }

    /// Decides `action`, and answers once that is durable.
    pub async fn check(&self, session: &Arc<Session>, action: Action) -> Result<Checked> {
        let (answer, answered) = oneshot::channel();
        self.send(Question { session: session.clone(), action, answer })?;
        answered.await.map_err(failed)?
    }

    /// Waits for the decisions that are still on their way to the journal.
    pub fn finish(&self) {
        if let Some((questions, thread)) = self.thread.lock().take() {
            drop(questions);
            let _ = thread.join();
        }
    }

    fn send(&self, question: Question) -> Result<()> {
        let mut thread = self.thread.lock();
        let (questions, _) = match thread.take().filter(|(_, thread)| !thread.is_finished()) {
            Some(started) => thread.insert(started),
            None => {
                let (engine, (questions, asked)) = (self.engine.clone(), mpsc::channel());
                let named = thread::Builder::new().name("proxy recorder".into());
                let started = named.spawn(move || record(&engine, &asked)).map_err(failed)?;
                thread.insert((questions, started))
            }
        };
        questions.send(question).map_err(failed)
    }
}

fn record(engine: &Engine, asked: &mpsc::Receiver<Question>) {
    while let Ok(first) = asked.recv() {
        let waiting = std::iter::once(first).chain(asked.try_iter()).take(MAX_PER_COMMIT);
        let (mut checks, mut answers) = (Vec::new(), Vec::new());
        let mut last_valid: Option<Arc<Session>> = None;
        for Question { session, action, answer } in waiting {
            // A revoked token opens nothing more, even before the next poll.
            let known = last_valid.as_ref().is_some_and(|last| Arc::ptr_eq(last, &session));
            if !known && let Err(error) = session.check_token(engine) {
                let _ = answer.send(Err(error));
                continue;
            }
            checks.push(Check::of(session.watch.lease_id, action).seen_by(Origin::Proxy));
            answers.push(answer);
            last_valid = Some(session);
        }
        match permit_each(engine, checks) {
            Ok(decided) => answers.into_iter().zip(decided).for_each(|(to, it)| drop(to.send(it))),
            Err(error) => answers.into_iter().for_each(|to| drop(to.send(Err(error.clone())))),
        }
    }
}
