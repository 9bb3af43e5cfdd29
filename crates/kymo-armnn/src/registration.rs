//! The side of `kymo run`, which registers its launch with the server.
//!
//! Launches register at a second socket, so that nothing is ever sent to another program that holds Arm NN's. Whoever
//! binds that second socket starts the server. A launch sends its [`Extent`], settings and directory, each after a
//! 16-bit length, and is sent `WELCOME`. It ends by closing its half of the connection, and is then sent the
//! [`Outcome`].

use std::io::{self, ErrorKind, Read};
use std::net::Shutdown;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::path::Path;
use std::time::{Duration, Instant};

use kymo_format::settings::Settings;
use rustix::net::{self, AddressFamily, SocketAddrUnix, SocketFlags, SocketType};
use rustix::process::geteuid;

use crate::handshake::{Extent, Outcome, TIMEOUT};
use crate::server::{self, Server};

const RETRY_INTERVAL: Duration = Duration::from_millis(2);

/// While it lasts, the server listens, and records the connections of one launch.
pub struct Registration(UnixStream);

impl Registration {
    /// Where there is no server yet, `start` must run one in another process. `launch` is absolute.
    ///
    /// The error is of kind `AddrInUse` if another user or program holds the name.
    pub fn begin(
        launch: &Path,
        settings: &Settings,
        extent: Extent,
        start: impl Fn(Server) -> io::Result<()>,
    ) -> io::Result<Self> {
        let name = format!("kymo-armnn-{}", geteuid().as_raw());
        let deadline = Instant::now() + TIMEOUT;
        loop {
            match UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name)?) {
                Ok(launches) => start(Server::bind(launches)?)?,
                Err(error) if error.kind() == ErrorKind::AddrInUse => {}
                Err(error) => return Err(error),
            }
            match Self::join(&name, launch, settings, extent) {
                // The server is just starting, or just ending.
                Err(error) if error.kind() != ErrorKind::AddrInUse && Instant::now() < deadline => {
                    std::thread::sleep(RETRY_INTERVAL);
                }
                outcome => return outcome,
            }
        }
    }

    fn join(name: &str, launch: &Path, settings: &Settings, extent: Extent) -> io::Result<Self> {
        let socket = net::socket_with(AddressFamily::UNIX, SocketType::STREAM, SocketFlags::CLOEXEC, None)?;
        let mut stream = UnixStream::from(socket);
        // This bounds the wait to connect, too.
        stream.set_write_timeout(Some(TIMEOUT))?;
        stream.set_read_timeout(Some(TIMEOUT))?;
        net::connect(&stream, &SocketAddrUnix::new_abstract_name(name.as_bytes())?)?;
        server::pid_if_same_user(&stream).ok_or(ErrorKind::AddrInUse)?;
        for field in [&[extent as u8], &settings.to_file()[..], launch.as_os_str().as_bytes()] {
            let length = u16::try_from(field.len()).map_err(|_| ErrorKind::InvalidFilename)?;
            // `send`, since a blocked SIGPIPE would stay pending and be passed on to the program.
            net::send(&stream, &[&length.to_le_bytes(), field].concat(), net::SendFlags::NOSIGNAL)?;
        }
        stream.read_exact(&mut [0]).map(|()| Self(stream))
    }

    /// Call when the program has ended. `None` if its records are not all written in time; it may be called again.
    pub fn end(&self, timeout: Option<Duration>) -> Option<Outcome> {
        let mut answer = [0];
        let asked = self.0.shutdown(Shutdown::Write).and_then(|()| self.0.set_read_timeout(timeout));
        match asked.and_then(|()| (&self.0).read_exact(&mut answer)) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => None,
            Ok(()) if answer == [Outcome::NoPeer as u8] => Some(Outcome::NoPeer),
            Ok(()) if answer == [Outcome::Recorded as u8] => Some(Outcome::Recorded),
            _ => Some(Outcome::Incomplete),
        }
    }
}
