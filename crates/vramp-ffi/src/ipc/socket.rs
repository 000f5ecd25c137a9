//! The Unix socket between two processes of one user. The importer sends a handle, and is answered
//! with one message for each page, which carries its frame's descriptor. No wait is unbounded.

use std::io::{Error, ErrorKind, IoSlice, IoSliceMut, Result};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::time::Duration;

use rustix::io::retry_on_intr;
use rustix::net::sockopt::{self, Timeout};
use rustix::net::{
    self, AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, SocketAddrUnix, SocketFlags, SocketType,
};

use super::Exporter;

/// An importer outlasts a few others that keep the exporter waiting.
const EXPORTER_PATIENCE: Duration = Duration::from_secs(10);
const IMPORTER_PATIENCE: Duration = Duration::from_secs(60);
const BACKLOG: i32 = 128;

/// It is in the abstract namespace, so nothing is left behind.
fn address(exporter: Exporter) -> Result<SocketAddrUnix> {
    let name = format!("vramp-ipc-{:032x}", u128::from_le_bytes(exporter));
    Ok(SocketAddrUnix::new_abstract_name(name.as_bytes())?)
}

fn new_socket() -> Result<OwnedFd> {
    Ok(net::socket_with(AddressFamily::UNIX, SocketType::SEQPACKET, SocketFlags::CLOEXEC, None)?)
}

pub struct Listener(OwnedFd);

impl Listener {
    pub fn new(exporter: Exporter) -> Result<Listener> {
        let socket = new_socket()?;
        net::bind(&socket, &address(exporter)?)?;
        net::listen(&socket, BACKLOG)?;
        Ok(Listener(socket))
    }

    pub fn accept(&self) -> Result<Link> {
        Link::new(net::accept_with(&self.0, SocketFlags::CLOEXEC)?, EXPORTER_PATIENCE)?.if_same_user()
    }
}

pub struct Link(OwnedFd);

impl Link {
    fn new(socket: OwnedFd, patience: Duration) -> Result<Link> {
        for which in [Timeout::Send, Timeout::Recv] {
            sockopt::set_socket_timeout(&socket, which, Some(patience))?;
        }
        Ok(Link(socket))
    }

    fn if_same_user(self) -> Result<Link> {
        let is_same = sockopt::socket_peercred(&self.0)?.uid == rustix::process::geteuid();
        if is_same { Ok(self) } else { Err(Error::new(ErrorKind::PermissionDenied, "it is another user's")) }
    }

    pub fn to(exporter: Exporter) -> Result<Link> {
        let (link, address) = (Link::new(new_socket()?, IMPORTER_PATIENCE)?, address(exporter)?);
        retry_on_intr(|| net::connect(&link.0, &address))?;
        link.if_same_user()
    }

    /// Sends `bytes`, which must not be empty, and perhaps a descriptor.
    pub fn send(&self, bytes: &[u8], file: Option<&OwnedFd>) -> Result<()> {
        let (file, mut space) =
            (file.map(AsFd::as_fd), [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))]);
        let mut control = SendAncillaryBuffer::new(&mut space);
        if file.is_some() {
            control.push(SendAncillaryMessage::ScmRights(file.as_slice()));
        }
        retry_on_intr(|| net::sendmsg(&self.0, &[IoSlice::new(bytes)], &mut control, SendFlags::NOSIGNAL))?;
        Ok(())
    }

    /// Receives the start of a message, and its descriptor if it has one.
    pub fn receive(&self) -> Result<(Vec<u8>, Option<OwnedFd>)> {
        let (mut bytes, mut space) = ([0; 512], [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))]);
        let mut control = RecvAncillaryBuffer::new(&mut space);
        let parts = &mut [IoSliceMut::new(&mut bytes)];
        let len =
            retry_on_intr(|| net::recvmsg(&self.0, parts, &mut control, RecvFlags::CMSG_CLOEXEC))?.bytes;
        let file = control.drain().find_map(|message| match message {
            RecvAncillaryMessage::ScmRights(mut files) => files.next(),
            _ => None,
        });
        if len == 0 { Err(ErrorKind::UnexpectedEof.into()) } else { Ok((bytes[..len].to_vec(), file)) }
    }
}
