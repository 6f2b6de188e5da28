//! One end of an unnamed Unix socket pair that carries typed messages and descriptors.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, IoSlice, IoSliceMut, Write};
use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::os::unix::fs::FileExt;

use rustix::fs::{MemfdFlags, memfd_create};
use rustix::io::{Errno, retry_on_intr};
use rustix::net::{
    AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, ReturnFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, SocketFlags, SocketType, recvmsg, sendmsg, socketpair,
};
use serde::Serialize;
use serde::de::DeserializeOwned;
use zeroize::{Zeroize, Zeroizing};

/// A longer message travels in a memory file, as the packet's last descriptor.
const MAX_INLINE: usize = 32 * 1024;
const MAX_DESCRIPTORS: usize = 16;
/// The last byte of a packet says where the message is.
const INLINE: u8 = 0;
const IN_FILE: u8 = 1;

/// A message and the descriptors that came with it, in the order sent.
pub type Received<T> = (T, Vec<OwnedFd>);

struct Packet {
    bytes: Zeroizing<Vec<u8>>,
    descriptors: Vec<OwnedFd>,
}

/// Whether an error from a [`Channel`] means that the peer has closed it.
pub fn is_hang_up(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::UnexpectedEof | io::ErrorKind::BrokenPipe | io::ErrorKind::ConnectionReset)
}

/// Sends `Out` and receives `In`.
pub struct Channel<Out, In> {
    socket: OwnedFd,
    outbox: VecDeque<Packet>,
    inbox: Vec<u8>,
    types: PhantomData<fn(Out) -> In>,
}

impl<Out: Serialize, In: DeserializeOwned> Channel<Out, In> {
    pub fn pair() -> io::Result<(Self, Channel<In, Out>)> {
        let (near, far) = socketpair(AddressFamily::UNIX, SocketType::SEQPACKET, SocketFlags::CLOEXEC, None)?;
        Ok((near.into(), far.into()))
    }

    /// Sends a message, waiting for room.
    pub fn send(&mut self, message: &Out, descriptors: Vec<OwnedFd>) -> io::Result<()> {
        self.outbox.push_back(pack(message, descriptors)?);
        self.drain(SendFlags::empty())
    }

    /// Sends a message without waiting. While [`Self::is_backed_up`], call [`Self::flush`] when the socket is writable.
    pub fn post(&mut self, message: &Out, descriptors: Vec<OwnedFd>) -> io::Result<()> {
        self.outbox.push_back(pack(message, descriptors)?);
        self.flush()
    }

    /// Sends as many posted messages as there is room for.
    pub fn flush(&mut self) -> io::Result<()> {
        self.drain(SendFlags::DONTWAIT)
    }

    pub fn is_backed_up(&self) -> bool {
        !self.outbox.is_empty()
    }

    /// How many posted messages wait for room.
    pub fn backlog(&self) -> usize {
        self.outbox.len()
    }

    /// Waits for the next message.
    pub fn receive(&mut self) -> io::Result<Received<In>> {
        self.read(RecvFlags::empty())
    }

    /// The next message, or `WouldBlock`.
    pub fn try_receive(&mut self) -> io::Result<Received<In>> {
        self.read(RecvFlags::DONTWAIT)
    }

    fn drain(&mut self, flags: SendFlags) -> io::Result<()> {
        while let Some(packet) = self.outbox.front() {
            let descriptors: Vec<BorrowedFd> = packet.descriptors.iter().map(AsFd::as_fd).collect();
            let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_DESCRIPTORS))];
            let mut control = SendAncillaryBuffer::new(&mut space);
            if !descriptors.is_empty() && !control.push(SendAncillaryMessage::ScmRights(&descriptors)) {
                return Err(io::Error::other("too many descriptors for one message"));
            }
            let bytes = [IoSlice::new(&packet.bytes)];
            match retry_on_intr(|| sendmsg(&self.socket, &bytes, &mut control, flags | SendFlags::NOSIGNAL)) {
                Ok(_) => self.outbox.pop_front(),
                Err(Errno::AGAIN) => break,
                Err(error) => return Err(error.into()),
            };
        }
        Ok(())
    }

    /// At the descriptor limit the kernel drops descriptors; the message then arrives with fewer than were sent.
    fn read(&mut self, flags: RecvFlags) -> io::Result<Received<In>> {
        self.inbox.resize(MAX_INLINE + 1, 0);
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_DESCRIPTORS))];
        let mut control = RecvAncillaryBuffer::new(&mut space);
        let mut buffers = [IoSliceMut::new(&mut self.inbox)];
        let packet =
            retry_on_intr(|| recvmsg(&self.socket, &mut buffers, &mut control, flags | RecvFlags::CMSG_CLOEXEC))?;
        let mut descriptors = Vec::new();
        for message in control.drain() {
            if let RecvAncillaryMessage::ScmRights(rights) = message {
                descriptors.extend(rights);
            }
        }
        if packet.flags.contains(ReturnFlags::TRUNC) {
            return Err(io::ErrorKind::InvalidData.into());
        }
        let bytes = &mut self.inbox[..packet.bytes];
        let message = match bytes.split_last() {
            None => return Err(io::ErrorKind::UnexpectedEof.into()),
            Some((&INLINE, inline)) => postcard::from_bytes(inline),
            Some(_) => {
                let file = File::from(descriptors.pop().ok_or(io::ErrorKind::InvalidData)?);
                let mut whole = Zeroizing::new(vec![0; file.metadata()?.len() as usize]);
                file.read_exact_at(&mut whole, 0)?;
                postcard::from_bytes(&whole)
            }
        };
        bytes.zeroize();
        Ok((message.map_err(io::Error::other)?, descriptors))
    }
}

fn pack(message: &impl Serialize, mut descriptors: Vec<OwnedFd>) -> io::Result<Packet> {
    // Sized first, so that no reallocation leaves a copy of a secret behind.
    let size = postcard::serialize_with_flavor(message, postcard::ser_flavors::Size::default());
    let buffer = Vec::with_capacity(size.map_err(io::Error::other)? + 1);
    let mut bytes = Zeroizing::new(postcard::to_extend(message, buffer).map_err(io::Error::other)?);
    if bytes.len() <= MAX_INLINE {
        bytes.push(INLINE);
        return Ok(Packet { bytes, descriptors });
    }
    let mut file = File::from(memfd_create("message", MemfdFlags::CLOEXEC)?);
    file.write_all(&bytes)?;
    descriptors.push(file.into());
    Ok(Packet { bytes: Zeroizing::new(vec![IN_FILE]), descriptors })
}

impl<Out, In> From<OwnedFd> for Channel<Out, In> {
    fn from(socket: OwnedFd) -> Self {
        Self { socket, outbox: VecDeque::new(), inbox: Vec::new(), types: PhantomData }
    }
}

impl<Out, In> From<Channel<Out, In>> for OwnedFd {
    fn from(channel: Channel<Out, In>) -> Self {
        channel.socket
    }
}

impl<Out, In> AsFd for Channel<Out, In> {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}

impl<Out, In> AsRawFd for Channel<Out, In> {
    fn as_raw_fd(&self) -> RawFd {
        self.socket.as_raw_fd()
    }
}
