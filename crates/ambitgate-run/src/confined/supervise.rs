//! Supervises one sandbox: records what it asks and reports, and ends it when its lease ends.

use std::collections::HashSet;
use std::ffi::OsString;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixListener;
use std::sync::{Arc, OnceLock, Weak, mpsc};
use std::thread::{self, Scope};

use ambitgate::api::Backend;
use ambitgate::check::Check;
use ambitgate::check::watch::{self, Watch};
use ambitgate::lease::{
    Action, Attach, Attachment, Containment, GetStatus, LeaseId, Observed, Origin, RecordDenials,
    Status, Verdict,
};
use ambitgate::{Engine, Error, Result, Time};
use ambitgate_proxy::{Gateway, Interception, Proxy, Running, Standby};
use ambitgate_sandbox::{
    Cgroups, Channel, Ending, Event, Exec, Invocation, Limits, Sandbox, Signal, Sockets, Started,
    is_repository,
};
use parking_lot::Mutex;
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::{Request, Update, plan, publish, serve, unavailable};
use crate::environment::{Changes, Environment};
use crate::outcome::{End, Outcome, Tally};
use crate::{Resources, approval, failed, upstream};

/// Connections from inside that are open at once. Each has a thread.
const MAX_CONNECTIONS: usize = 300;

/// Runs the request to its end, and tells `client` the outcome.
///
/// Returns the repositories that it made, which the user of an outer run must hear of too.
pub fn run(
    engine: &Engine,
    sandbox: Sandbox,
    request: Request,
    streams: Vec<OwnedFd>,
    client: &Channel,
    outer: &Cgroups,
) -> Vec<String> {
    let (lease_id, completes) = (request.lease_id, request.completes);
    let supervisor = Supervisor {
        engine,
        lease_id,
        sandbox,
        expires_at: OnceLock::new(),
        cgroups: OnceLock::new(),
        client,
        tally: Arc::default(),
        failure: Mutex::new(None),
        awaited: Mutex::default(),
    };
    let mut outcome = supervisor.supervise(request, streams, outer);
    supervisor.sandbox.kill();
    if completes {
        // The first error says why the run ended, and the last what is left to do.
        outcome = match (outcome, supervisor.complete()) {
            (Err(first), Err(last)) => Err(Error { help: last.help.or(first.help), ..first }),
            (outcome, completed) => completed.and(outcome),
        };
    }
    let made = std::mem::take(&mut supervisor.tally.lock().new_repositories);
    if outcome.is_err() {
        // An error has no summary, and an agent can bring one about by using up its quota.
        for path in made.iter().filter(|path| is_repository(path.as_ref())) {
            let notice = format!("{path} is new; check it before you run git there");
            supervisor.tell(&Update::Notice(notice));
        }
    }
    drop(supervisor);
    let _ = client.send(&Update::Finished(outcome.into()), &[]);
    made
}

struct Supervisor<'a> {
    engine: &'a Engine,
    lease_id: LeaseId,
    expires_at: OnceLock<Time>,
    sandbox: Sandbox,
    /// Dropped after the sandbox, since only an empty cgroup can be removed.
    cgroups: OnceLock<Cgroups>,
    client: &'a Channel,
    tally: Arc<Mutex<Tally>>,
    /// The first error, which also ended the sandbox.
    failure: Mutex<Option<Error>>,
    /// The execs that wait for a person, while their processes live.
    awaited: Mutex<HashSet<u64>>,
}

impl Supervisor<'_> {
    fn supervise(
        &self,
        request: Request,
        streams: Vec<OwnedFd>,
        outer: &Cgroups,
    ) -> Result<Outcome> {
        let (engine, lease_id) = (self.engine, self.lease_id);
        let liveness = engine.call(GetStatus { lease_id })?;
        self.expires_at.get_or_init(|| liveness.expires_at);
        if let Some(reason) = liveness.status.denial_reason() {
            return Err(Error::refused("lease_ended", reason.explanation()));
        }
        let grant = ambitgate::lease::grant(engine, lease_id)?;
        let Resources { publish, memory, max_processes } = request.resources.clone();
        let defaults = &grant.policy().sandbox;
        let limits = Limits {
            memory: memory.or(defaults.memory),
            max_processes: max_processes.or(defaults.max_processes),
        };
        let cgroups = Cgroups::create(limits, outer).map_err(unavailable)?;
        let cgroups = self.cgroups.get_or_init(|| cgroups);
        let requested = request.launch.environment.clone();
        let mut baseline = request.baseline.clone().unwrap_or_else(|| requested.clone());
        let interception = Interception::for_lease(&grant)?;
        let intercepts = interception.is_some();
        let plan = plan::for_request(
            request,
            &grant,
            interception.as_ref(),
            liveness.expires_at,
            engine.home(),
        )?;
        let started = match streams.as_slice() {
            [input, output, error] => {
                self.sandbox.start(&plan, &grant, [input, output, error].map(AsFd::as_fd), cgroups)
            }
            _ => return Err(Error::invalid("request_invalid", "a run needs three streams")),
        };
        // A pipe's reader sees its end only when the command's is the last copy.
        drop(streams);
        let Started { sockets, supervisor, terminal, notices, environment, read_mode } =
            started.map_err(unavailable)?;
        // What ambitgate itself has set is no change of the agent's.
        baseline
            .extend(environment.into_iter().filter(|(name, it)| requested.get(name) != Some(it)));
        let baseline = &baseline;

        let attachment = Attachment::here(Containment::Enforced);
        engine.call(Attach { lease_id, attachment, origin: Origin::Sandbox })?;
        let open = |mapping| publish::open(engine, lease_id, &self.sandbox, mapping);
        let (published, addresses): (_, Vec<_>) =
            publish.into_iter().map(open).collect::<Result<_>>()?;
        notices.into_iter().chain(addresses).for_each(|notice| self.tell(&Update::Notice(notice)));
        if let Some(terminal) = terminal {
            let _ = self.client.send(&Update::Terminal, &[terminal.as_fd()]);
        }
        let (tally, (notify, notices)) = (self.tally.clone(), mpsc::channel());
        let Sockets { proxy, redirected, resolver } = sockets;
        let own_name = rustix::system::uname().nodename().to_string_lossy().into_owned();
        let gateway = Gateway { resolver, redirected, own_name, published };
        let proxy = Proxy::for_lease(engine.clone(), lease_id)
            .upstream(upstream(&grant)?)
            .on_denial(move |action, denial| tally.lock().deny(action, denial))
            .interception(interception)
            .on_notice(move |notice| drop(notify.send(notice.to_owned())))
            .on_standby(proxy, Some(gateway));

        let (over, is_over) = Channel::pair().map_err(failed)?;
        let ending = thread::scope(|scope| {
            let (listener, is_over) = (&supervisor, &is_over);
            self.spawn(scope, move || self.end_on_error(self.watch_lease(is_over)));
            self.spawn(scope, move || self.attend(scope, listener, proxy, baseline, is_over));
            if intercepts {
                self.spawn(scope, || {
                    notices.into_iter().for_each(|it| self.tell(&Update::Notice(it)))
                });
            }
            let ending = self.follow_events(scope, baseline);
            self.awaited.lock().clear();
            over.close();
            ending
        });
        self.failure.lock().take().map_or(Ok(()), Err)?;
        cgroups.reached().into_iter().for_each(|notice| self.tell(&Update::Notice(notice)));
        let end = self.end(ending)?;
        let outcome = self.tally.lock().finish(engine, lease_id, &grant, end)?;
        Ok(Outcome { reads: Some(read_mode), ..outcome })
    }

    fn follow_events<'s>(&'s self, scope: &'s Scope<'s, '_>, baseline: &'s Environment) -> Ending {
        loop {
            match self.sandbox.next_event() {
                Event::Ended(ending) => return ending,
                Event::Exec(Exec { id, action, to_approve: None, argv }) => {
                    self.end_on_error(self.decide(id, action, argv.as_deref(), None));
                }
                Event::Exec(Exec { id, action, to_approve: Some(invocation), .. }) => {
                    self.awaited.lock().insert(id);
                    self.spawn(scope, move || {
                        self.end_on_error(self.decide(
                            id,
                            action,
                            None,
                            Some((&invocation, baseline)),
                        ))
                    });
                }
                Event::Abandoned(id) => {
                    self.awaited.lock().remove(&id);
                }
                Event::Denied(action, denial) => {
                    self.tally.lock().deny(&action, &denial);
                    self.record(vec![Observed { action, denial, repeats: 0 }], 0);
                }
                Event::Unreported(count) => {
                    self.tally.lock().more_denied += count;
                    self.record(Vec::new(), count);
                }
                Event::Used(path, how) => self.tally.lock().used.push((path, how)),
                Event::NewRepository(path) => self.tally.lock().new_repositories.push(path),
                Event::GitStopped(stop, path) => self.tally.lock().git_stops.push((stop, path)),
                Event::Stopped => self.tell(&Update::Stopped),
            }
        }
    }

    /// Decides a program's start. With an `invocation`, that waits for a person.
    fn decide(
        &self,
        exec: u64,
        action: Action,
        argv: Option<&[OsString]>,
        invocation: Option<(&Invocation, &Environment)>,
    ) -> Result<()> {
        let backend = Backend::from(self.engine.clone());
        let check = Check::of(self.lease_id, action).seen_by(Origin::Sandbox);
        let checked = match invocation {
            None => backend.permit(approval::with_argv(check, argv)?, |_| false),
            Some((it, baseline)) => approval::decide(
                &backend,
                check,
                (&it.arguments, it.directory.as_ref(), Changes::of(it, baseline)),
                |notice| self.tell(&Update::Notice(notice.into())),
                || self.awaited.lock().contains(&exec),
            ),
        };
        self.awaited.lock().remove(&exec);
        match checked? {
            Ok(permit) => self.sandbox.allow(exec, permit),
            Err(decision) => {
                if let Verdict::Deny(denial) = &decision.verdict {
                    self.tally.lock().deny(&decision.action, denial);
                }
                self.sandbox.refuse(exec);
            }
        }
        Ok(())
    }

    fn record(&self, denials: Vec<Observed>, unrecorded: u64) {
        let record =
            RecordDenials { lease_id: self.lease_id, denials, unrecorded, origin: Origin::Sandbox };
        self.end_on_error(
            self.watch().backend.persist(|| self.engine.call(record.clone())).map(drop),
        );
    }

    /// Ends the sandbox with its lease. It talks to nobody, so nothing inside can hold it up.
    fn watch_lease(&self, is_over: &Channel) -> Result<()> {
        let watch = self.watch();
        let interval = Timespec::try_from(watch::INTERVAL).ok();
        while poll(&mut [PollFd::new(is_over, PollFlags::IN)], interval.as_ref()) != Ok(1) {
            if watch.poll()? != Status::Live {
                self.sandbox.kill();
                break;
            }
        }
        Ok(())
    }

    /// Ends the lease as soon as the journal allows, unless the client gives up first.
    fn complete(&self) -> Result<()> {
        let tell = |notice| {
            self.tell(&Update::Emptied);
            self.tell(&Update::Notice(notice));
        };
        self.watch().complete(tell, || {
            let mut client = [PollFd::new(self.client, PollFlags::IN)];
            poll(&mut client, Some(&Timespec::default())) != Ok(1)
                || matches!(self.next_signal(), Some(Signal::WINCH | Signal::CONT | Signal::STOP))
        })
    }

    fn watch(&self) -> Watch {
        let expires_at = self.expires_at.get().copied().unwrap_or(Time::MIN);
        Watch {
            backend: self.engine.clone().into(),
            lease_id: self.lease_id,
            expires_at,
            token: None,
        }
    }

    /// Until the run is over: passes signals in, takes connections from inside, and starts the
    /// proxy for its first client.
    fn attend<'s>(
        &'s self,
        scope: &'s Scope<'s, '_>,
        listener: &UnixListener,
        proxy: Standby,
        baseline: &'s Environment,
        is_over: &Channel,
    ) {
        let cgroups = self.cgroups.get_or_init(Cgroups::default);
        let mut connections: Vec<Weak<Channel>> = Vec::new();
        let (mut standby, mut running) = (Some(proxy), None);
        loop {
            let own = [is_over.as_fd(), self.client.as_fd(), listener.as_fd()];
            let watched = own.into_iter().chain(standby.iter().flat_map(Standby::sockets));
            let mut ready =
                Vec::from_iter(watched.map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN)));
            let _ = poll(&mut ready, None);
            let is_ready = |fd: &PollFd| !fd.revents().is_empty();
            let [over, signalled, called] = std::array::from_fn(|at| is_ready(&ready[at]));
            let has_client = ready[own.len()..].iter().any(is_ready);
            if over || (signalled && !self.pass_signal()) {
                break;
            }
            if let Some(proxy) = standby.take_if(|_| has_client) {
                self.end_on_error(proxy.start().map(|started| running = Some(started)));
            }
            if called && let Ok((stream, _)) = listener.accept() {
                connections.retain(|connection| connection.strong_count() > 0);
                if connections.len() < MAX_CONNECTIONS {
                    let connection = Arc::new(Channel::from(stream));
                    connections.push(Arc::downgrade(&connection));
                    self.spawn(scope, move || {
                        let made = serve::connection(
                            self.engine,
                            self.lease_id,
                            baseline,
                            &connection,
                            cgroups,
                        );
                        self.tally.lock().new_repositories.extend(made);
                    });
                }
            }
        }
        self.sandbox.kill();
        // That ends the runs that were started from inside, whoever holds their other ends.
        connections.iter().filter_map(Weak::upgrade).for_each(|connection| connection.close());
        self.end_on_error(running.map_or(Ok(()), Running::stop));
    }

    /// Returns false if the client is gone, or wants the sandbox gone.
    fn pass_signal(&self) -> bool {
        let Some(signal) = self.next_signal().filter(|signal| *signal != Signal::KILL) else {
            return false;
        };
        self.sandbox.signal(signal);
        if signal == Signal::STOP {
            self.tell(&Update::Frozen);
        }
        true
    }

    /// `None` if the client is gone.
    fn next_signal(&self) -> Option<Signal> {
        self.client.receive().ok().and_then(|(number, _)| Signal::from_named_raw(number))
    }

    fn end(&self, ending: Ending) -> Result<End> {
        Ok(match ending {
            Ending::Exited(status) => End::Exited(status),
            Ending::Signalled(signal) => End::Signalled(signal),
            Ending::Refused => End::Refused,
            Ending::NotFound => End::NotFound,
            Ending::NotStarted(reason) => End::NotStarted(reason),
            Ending::NotConfined(error) => return Err(unavailable(error)),
            Ending::Killed => match self.status()? {
                Status::Live => End::Killed,
                ended => End::Lease(ended),
            },
        })
    }

    fn spawn<'s>(&'s self, scope: &'s Scope<'s, '_>, work: impl FnOnce() + Send + 's) {
        let spawned = thread::Builder::new().spawn_scoped(scope, work);
        self.end_on_error(spawned.map(drop).map_err(failed));
    }

    /// A run that cannot be recorded or watched does not go on.
    fn end_on_error(&self, result: Result<()>) {
        if let Err(error) = result {
            self.failure.lock().get_or_insert(error);
            self.sandbox.kill();
        }
    }

    fn status(&self) -> Result<Status> {
        Ok(self.engine.call(GetStatus { lease_id: self.lease_id })?.status)
    }

    /// If the client is gone, `attend` ends the run.
    fn tell(&self, update: &Update) {
        let _ = self.client.send(update, &[]);
    }
}
