//! One application's connection, which is read to its end whatever happens.

use std::io::{self, ErrorKind, Read};
use std::os::unix::net::UnixStream;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::{Duration, Instant};

use kymo_format::fact::Notice;
use rustix::net::{self, SendFlags};

use crate::process::Process;
use crate::protocol::{self, Framer};
use crate::session::Session;
use crate::spool::Spool;
use crate::tenant::{Recording, Tenant, Tenants};
use crate::ticks::{self, Interval, Pair};
use crate::{Extent, lock};

/// Between flushes, and between looks at the process's wishes.
const PAUSE: Duration = Duration::from_millis(100);
/// How long a process that outlives its launch is still recorded.
const AFTERLIFE: Duration = Duration::from_secs(1);
const READ_BYTES: usize = 64 << 10;

pub fn serve(mut stream: &UnixStream, pid: u32, tenants: &Tenants) {
    let owner = Process::find(pid).and_then(|process| {
        let launch = process.launch()?;
        Some((process, tenants.find(|tenant| tenant.launch == launch)?))
    });
    let _ = catch_unwind(AssertUnwindSafe(|| match owner {
        Some((process, tenant)) => record(stream, process, &tenant),
        None => acknowledge(stream),
    }));
    let _ = stream.set_read_timeout(None).and_then(|()| io::copy(&mut stream, &mut io::sink()));
}

/// A peer that does not read loses its commands, and holds nothing up.
fn send(stream: &UnixStream, command: &[u8]) {
    let _ = net::send(stream, command, SendFlags::DONTWAIT | SendFlags::NOSIGNAL);
}

/// An application that is not recorded would wait 3 s for this. It has no use for its timeline.
fn acknowledge(mut stream: &UnixStream) -> io::Result<()> {
    let (mut framer, mut order, mut buffer) = (Framer::default(), None, [0; 256]);
    while order.is_none() {
        let length = stream.read(&mut buffer)?;
        if length == 0 || framer.feed(&buffer[..length], |_, body| order = Some(body.order)).is_err() {
            break;
        }
    }
    order.into_iter().for_each(|order| send(stream, &protocol::greeting(order, Extent::Counters)));
    Ok(())
}

fn record(mut stream: &UnixStream, process: Process, tenant: &Arc<Tenant>) -> io::Result<()> {
    stream.set_read_timeout(Some(PAUSE))?;
    let (clock, ledger) = (ticks::clock_of(&tenant.settings), tenant.ledger_of(process));
    let first = Pair::now(&clock);
    let spool = Spool::start(Recording::begin(tenant.clone()), ledger.clone(), process.pid, first.tick)?;
    let wanted = || lock(&ledger).wishes.capture.unwrap_or(tenant.settings.capture);
    let mut session = Session::new(ledger.clone(), tenant.extent, wanted(), Interval { first, last: first });
    let (mut buffer, mut flushed) = (vec![0; READ_BYTES], Instant::now());
    loop {
        let has_left_long_ago = tenant.left.get().is_some_and(|left| left.elapsed() > AFTERLIFE);
        let is_idle = match stream.read(&mut buffer) {
            Ok(length @ 1..) => {
                session.feed(&buffer[..length], Interval { first, last: Pair::now(&clock) });
                false
            }
            Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => true,
            _ => break,
        };
        // The socket also stays open in a child that an ended process forked.
        if has_left_long_ago && (is_idle || process.is_alive()) {
            session.note_if(process.is_alive(), Notice::ARMNN_OUTLIVED);
            break;
        }
        if flushed.elapsed() >= PAUSE {
            session.steer(wanted());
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
