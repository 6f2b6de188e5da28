//! The memory of a thread that is held in a system call.

use std::io::{self, IoSlice, IoSliceMut};

use nix::sys::uio::{RemoteIoVec, process_vm_readv, process_vm_writev};
use nix::unistd::Pid;
use rustix::io::Errno;

use crate::sys::Notification;

/// No page is smaller, so a block is readable whole or not at all.
const BLOCK: usize = 4096;

/// A call's strings and pointers lie close together, so each block is read once.
pub struct Memory {
    thread: Pid,
    word: usize,
    blocks: Vec<(usize, Vec<u8>)>,
}

impl Memory {
    pub fn of(call: &Notification) -> Self {
        Self { thread: Pid::from_raw(call.thread), word: call.word, blocks: Vec::new() }
    }

    pub fn bytes(&self, address: u64, len: usize) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; len];
        let remote = [RemoteIoVec { base: address as usize, len }];
        let read = process_vm_readv(self.thread, &mut [IoSliceMut::new(&mut bytes)], &remote)?;
        if read == len { Ok(bytes) } else { Err(Errno::FAULT.into()) }
    }

    /// One of an array of the caller's words.
    pub fn word(&mut self, array: u64, index: usize) -> io::Result<u64> {
        let start = (array as usize).wrapping_add(index * self.word);
        (0..self.word).try_fold(0, |word, n| Ok(word | u64::from(self.from(start.wrapping_add(n))?[0]) << (8 * n)))
    }

    /// Up to a NUL, or `limit` bytes.
    pub fn string(&mut self, address: u64, limit: usize) -> io::Result<Vec<u8>> {
        let mut string = Vec::new();
        loop {
            let rest = self.from((address as usize).wrapping_add(string.len()))?;
            let len = rest.iter().take(limit - string.len()).take_while(|byte| **byte != 0).count();
            string.extend_from_slice(&rest[..len]);
            if len < rest.len() {
                return Ok(string);
            }
        }
    }

    pub fn write(&self, address: u64, bytes: &[u8]) -> io::Result<()> {
        let remote = [RemoteIoVec { base: address as usize, len: bytes.len() }];
        let written = process_vm_writev(self.thread, &[IoSlice::new(bytes)], &remote)?;
        if written == bytes.len() { Ok(()) } else { Err(Errno::FAULT.into()) }
    }

    /// The rest of a block; never empty.
    fn from(&mut self, address: usize) -> io::Result<&[u8]> {
        let base = address - address % BLOCK;
        let index = self.blocks.iter().position(|(start, _)| *start == base).unwrap_or(self.blocks.len());
        if index == self.blocks.len() {
            self.blocks.push((base, self.bytes(base as u64, BLOCK)?));
        }
        Ok(&self.blocks[index].1[address - base..])
    }
}
