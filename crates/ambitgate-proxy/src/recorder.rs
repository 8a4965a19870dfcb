//! The thread that records decisions. All that wait when a commit starts share it.

use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};

use ambitgate::check::http::{self, Admission, HttpRequest, Settlement, Unrecorded};
use ambitgate::check::{Check, Checked, permit_each};
use ambitgate::lease::{Action, Origin};
use ambitgate::{Digest, Engine, Result};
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
    /// Settlements that the thread has not been woken for.
    unsent: Mutex<Vec<Question>>,
}

type Answer<T> = oneshot::Sender<Result<T>>;

enum Question {
    Check(Arc<Session>, Action, Answer<Checked>),
    Request(Box<Unrecorded>, Answer<Admission>),
    /// Its sender is dropped when the commit is over.
    Settle(Settlement, oneshot::Sender<()>),
}

impl Recorder {
    pub fn new(engine: Engine) -> Self {
        Self { engine, thread: Mutex::default(), unsent: Mutex::default() }
    }

    /// Decides `action`, and answers once that is durable.
    pub async fn check(&self, session: &Arc<Session>, action: Action) -> Result<Checked> {
        let (answer, answered) = oneshot::channel();
        self.send(Question::Check(session.clone(), action, answer))?;
        answered.await.map_err(failed)?
    }

    /// As [`check`](Self::check), for a request that the proxy has read.
    pub async fn request(
        &self,
        session: &Arc<Session>,
        request: HttpRequest,
        can_wait: bool,
    ) -> Result<Admission> {
        let (answer, answered) = oneshot::channel();
        let token_sha256 = session.watch.token.as_ref().map(Digest::of);
        self.send(Question::Request(
            Unrecorded { request, can_wait, token_sha256 }.into(),
            answer,
        ))?;
        answered.await.map_err(failed)?
    }

    /// Queues a settlement ahead of every later request, for the next [`flush`](Self::flush). If it
    /// is lost, the hold stays charged.
    pub fn settle(&self, settlement: Settlement) -> oneshot::Receiver<()> {
        let (over, is_over) = oneshot::channel();
        self.unsent.lock().push(Question::Settle(settlement, over));
        is_over
    }

    pub fn flush(&self) {
        self.unsent.lock().drain(..).for_each(|settlement| drop(self.wake(settlement)));
    }

    /// Waits for the decisions that are still on their way to the journal.
    pub fn finish(&self) {
        self.flush();
        if let Some((questions, thread)) = self.thread.lock().take() {
            drop(questions);
            let _ = thread.join();
        }
    }

    fn send(&self, question: Question) -> Result<()> {
        self.flush();
        self.wake(question)
    }

    fn wake(&self, question: Question) -> Result<()> {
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
        let (mut checks, mut requests, mut settlements) = (Vec::new(), Vec::new(), Vec::new());
        let mut last_valid: Option<Arc<Session>> = None;
        // A revoked token opens nothing more, even before the next poll.
        let mut lease_of = |session: Arc<Session>| {
            if !last_valid.as_ref().is_some_and(|last| Arc::ptr_eq(last, &session)) {
                session.check_token(engine)?;
            }
            Result::<_>::Ok(last_valid.insert(session).watch.lease_id)
        };
        for question in waiting {
            match question {
                Question::Check(session, action, answer) => match lease_of(session) {
                    Ok(lease_id) => {
                        checks.push((Check::of(lease_id, action).seen_by(Origin::Proxy), answer))
                    }
                    Err(error) => drop(answer.send(Err(error))),
                },
                Question::Request(request, answer) => requests.push((*request, answer)),
                Question::Settle(settlement, over) => settlements.push((settlement, over)),
            }
        }
        if !checks.is_empty() {
            answer_all(checks, |checks| permit_each(engine, checks));
        }
        if !requests.is_empty() || !settlements.is_empty() {
            let (settlements, _over): (Vec<_>, Vec<_>) = settlements.into_iter().unzip();
            answer_all(requests, |requests| http::record_requests(engine, settlements, requests));
        }
    }
}

fn answer_all<Q, T>(
    asked: Vec<(Q, Answer<T>)>,
    decide: impl FnOnce(Vec<Q>) -> Result<Vec<Result<T>>>,
) {
    let (questions, answers): (Vec<_>, Vec<_>) = asked.into_iter().unzip();
    match decide(questions) {
        Ok(decided) => answers.into_iter().zip(decided).for_each(|(to, it)| drop(to.send(it))),
        Err(error) => answers.into_iter().for_each(|to| drop(to.send(Err(error.clone())))),
    }
}
