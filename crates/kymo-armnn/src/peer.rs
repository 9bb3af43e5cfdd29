//! One application's connection, which is read to its end whatever happens.

use std::io::{self, ErrorKind, Read};
use std::os::unix::net::UnixStream;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::{Duration, Instant};

use kymo_format::fact::Notice;
use rustix::net::{self, SendFlags};

use crate::launches::{Recording, RegisteredLaunch, RegisteredLaunches};
use crate::process::Process;
use crate::protocol::{self, Framer};
use crate::session::Session;
use crate::spool::Spool;
use crate::time_conversion::{self, ClockPair, Interval};
use crate::{Extent, lock};

/// Between flushes, and between checks of the capture settings.
const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// How long a process that outlives its launch is still recorded.
const GRACE_PERIOD: Duration = Duration::from_secs(1);
const READ_BYTES: usize = 64 << 10;

pub fn serve(mut stream: &UnixStream, pid: u32, launches: &RegisteredLaunches) {
    let owner = Process::find(pid).and_then(|process| {
        let directory = process.launch()?;
        Some((process, launches.find(|launch| launch.directory == directory)?))
    });
    let _ = catch_unwind(AssertUnwindSafe(|| match owner {
        Some((process, launch)) => record(stream, process, &launch),
        None => acknowledge(stream),
    }));
    let _ = stream.set_read_timeout(None).and_then(|()| io::copy(&mut stream, &mut io::sink()));
}

/// A peer that does not read loses its commands, and holds nothing up.
fn send(stream: &UnixStream, command: &[u8]) {
    let _ = net::send(stream, command, SendFlags::DONTWAIT | SendFlags::NOSIGNAL);
}

/// Answers an application that is not being recorded, which would otherwise wait 3 s. Its timeline is switched off.
fn acknowledge(mut stream: &UnixStream) -> io::Result<()> {
    let (mut framer, mut order, mut buffer) = (Framer::default(), None, [0; 256]);
    while order.is_none() {
        let length = stream.read(&mut buffer)?;
        if length == 0 || framer.feed(&buffer[..length], |_, body| order = Some(body.order)).is_err() {
            break;
        }
    }
    if let Some(order) = order {
        send(stream, &protocol::acknowledgement(order, Extent::Counters));
    }
    Ok(())
}

fn record(mut stream: &UnixStream, process: Process, launch: &Arc<RegisteredLaunch>) -> io::Result<()> {
    stream.set_read_timeout(Some(POLL_INTERVAL))?;
    let (clock, state) = (time_conversion::clock_of(&launch.settings), launch.state_of(process));
    let first = ClockPair::now(&clock);
    let spool = Spool::start(Recording::begin(launch.clone()), state.clone(), process.pid, first.tick)?;
    let wanted = || lock(&state).settings.capture.unwrap_or(launch.settings.capture);
    let mut session = Session::new(state.clone(), launch.extent, wanted(), Interval { first, last: first });
    let (mut buffer, mut flushed) = (vec![0; READ_BYTES], Instant::now());
    loop {
        let is_past_grace_period = launch.ended_at.get().is_some_and(|ended_at| ended_at.elapsed() > GRACE_PERIOD);
        let is_idle = match stream.read(&mut buffer) {
            Ok(length @ 1..) => {
                session.feed(&buffer[..length], Interval { first, last: ClockPair::now(&clock) });
                false
            }
            Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => true,
            _ => break,
        };
        // The socket also stays open in a child that an ended process forked.
        if is_past_grace_period && (is_idle || process.is_alive()) {
            session.notice_if(process.is_alive(), Notice::ARMNN_OUTLIVED);
            break;
        }
        if flushed.elapsed() >= POLL_INTERVAL {
            session.set_capture(wanted());
            session.flush();
            flushed = Instant::now();
        }
        session.commands.drain(..).for_each(|command| send(stream, &command));
        session.batches.drain(..).for_each(|batch| spool.push(batch));
    }
    session.finish();
    session.batches.drain(..).for_each(|batch| spool.push(batch));
    Ok(())
}
