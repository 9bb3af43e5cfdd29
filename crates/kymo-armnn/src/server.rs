//! Accepts applications and launches, and gives each a thread.

use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, AsRawFd, RawFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use nix::sys::socket::{getsockopt, sockopt};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::net::{self, RecvFlags, Shutdown};
use rustix::process::geteuid;

use crate::handshake::TIMEOUT;
use crate::launches::RegisteredLaunches;
use crate::peer;

/// Arm NN pads it with NULs to the whole length of an address.
const NAME: &[u8] = b"gatord_namespace";
const ADDRESS_BYTES: usize = 107;
/// So that other users cannot use up the descriptors.
const MAX_IGNORED: usize = 256;
const POLL_INTERVAL: Timespec = Timespec { tv_sec: 0, tv_nsec: 200_000_000 };
const ACCEPT_RETRY_INTERVAL: Duration = Duration::from_millis(10);

pub struct Server {
    // Closed in this order, so that whoever can bind the second can bind the first.
    peers: UnixListener,
    launches: UnixListener,
}

impl Server {
    pub(crate) fn bind(launches: UnixListener) -> io::Result<Self> {
        let mut name = NAME.to_vec();
        name.resize(ADDRESS_BYTES, 0);
        let peers = UnixListener::bind_addr(&SocketAddr::from_abstract_name(name)?)?;
        peers.set_nonblocking(true).and(launches.set_nonblocking(true)).map(|()| Self { peers, launches })
    }

    /// The only ones that [`Self::run`] needs.
    pub fn descriptors(&self) -> [RawFd; 2] {
        [self.peers.as_raw_fd(), self.launches.as_raw_fd()]
    }

    /// Listens until the last launch has ended, and returns when the last peer has closed. It starts threads.
    pub fn run(self) {
        let (mut connections, started) = (Connections::default(), Instant::now());
        let mut has_had_launch = false;
        while !connections.launch_threads.is_empty() || !has_had_launch && started.elapsed() < TIMEOUT {
            connections.wait(&[&self.peers, &self.launches]);
            if let Some(stream) = accept(&self.peers) {
                connections.add_peer(stream);
            }
            if let Some(stream) = accept(&self.launches) {
                connections.add_launch(stream);
            }
            has_had_launch |= !connections.launch_threads.is_empty();
        }
        // Closing the socket would reset those that still wait to be accepted.
        let _ = net::shutdown(&self.peers, Shutdown::Read);
        while let Some(stream) = accept(&self.peers) {
            connections.add_peer(stream);
        }
        drop(self);
        while !connections.peer_threads.is_empty() || !connections.ignored.is_empty() {
            connections.wait(&[]);
        }
    }
}

fn accept(listener: &UnixListener) -> Option<UnixStream> {
    match listener.accept() {
        Ok((stream, _)) => return Some(stream),
        // Out of descriptors or memory. The listener stays ready, so trying again at once would spin.
        Err(error) if error.kind() != ErrorKind::WouldBlock => thread::sleep(ACCEPT_RETRY_INTERVAL),
        Err(_) => {}
    }
    None
}

pub fn pid_if_same_user(stream: &UnixStream) -> Option<u32> {
    let credentials = getsockopt(stream, sockopt::PeerCredentials).ok()?;
    (credentials.uid() == geteuid().as_raw()).then(|| credentials.pid() as u32)
}

#[derive(Default)]
struct Connections {
    launches: Arc<RegisteredLaunches>,
    launch_threads: Vec<JoinHandle<()>>,
    peer_threads: Vec<JoinHandle<()>>,
    /// Connections that are not served, such as other users'. They are still read, since closing one aborts its
    /// application.
    ignored: Vec<Arc<UnixStream>>,
}

impl Connections {
    fn wait(&mut self, listeners: &[&UnixListener]) {
        let all = listeners.iter().map(|it| it.as_fd()).chain(self.ignored.iter().map(|it| it.as_fd()));
        let _ =
            poll(&mut Vec::from_iter(all.map(|it| PollFd::from_borrowed_fd(it, PollFlags::IN))), Some(&POLL_INTERVAL));
        self.ignored.retain(|stream| {
            matches!(net::recv(stream, &mut [0; 4096], RecvFlags::DONTWAIT), Ok((1.., _)) | Err(Errno::AGAIN))
        });
        self.launch_threads.retain(|thread| !thread.is_finished());
        self.peer_threads.retain(|thread| !thread.is_finished());
    }

    fn add_peer(&mut self, stream: UnixStream) {
        let stream = Arc::new(stream);
        let start = |pid| {
            let (stream, launches) = (stream.clone(), self.launches.clone());
            thread::Builder::new().spawn(move || peer::serve(&stream, pid, &launches)).ok()
        };
        match pid_if_same_user(&stream).and_then(start) {
            Some(thread) => self.peer_threads.push(thread),
            None if self.ignored.len() < MAX_IGNORED => self.ignored.push(stream),
            None => {}
        }
    }

    fn add_launch(&mut self, stream: UnixStream) {
        let launches = self.launches.clone();
        if pid_if_same_user(&stream).is_some() {
            self.launch_threads.extend(thread::Builder::new().spawn(move || drop(launches.serve(stream))));
        }
    }
}
