//! From a denial to what would allow it.

use super::{Access, Operation, WEB_PORTS, Wish, lifts};
use crate::{Cause, Host, Target};

/// A denial, in the words of its record.
pub struct Denied<'a> {
    /// Its kind.
    pub cause: &'a str,
    /// The rule that it names.
    pub rule: Option<&'a str>,
    /// What it says to change.
    pub fix: Option<&'a str>,
    /// The real path of the executable.
    pub program: &'a str,
    /// Where it connected.
    pub host: Host,
    /// On which port.
    pub port: u16,
    /// The method and target, unless the connection was denied before any request.
    pub request: Option<(&'a str, Target<'static>)>,
}

impl Denied<'_> {
    /// `None` if one more rule would not lift it.
    pub fn wish(self) -> Option<Wish> {
        let Self { cause, rule, fix, program, host, port, request } = self;
        let is_private = cause == Cause::PrivateAddress.as_str();
        let access = match request {
            _ if !lifts(cause) => return None,
            Some((_, target)) if cause == Cause::OperationNotAllowed.as_str() => {
                Access::Operation(Operation::from_fix(rule?, fix?, target)?)
            }
            Some((method, target)) => Access::Request(method.into(), target),
            // An address is refused without a request only when the policy has already granted a tunnel.
            None if WEB_PORTS.contains(&port) && !is_private => Access::Reading,
            None => Access::Tunnel,
        };
        // That denial names the nearest rule, which is another program's.
        let rule = rule.filter(|_| cause != Cause::ProgramNotAllowed.as_str()).map(String::from);
        Some(Wish { program: program.into(), host, port, access, is_private, rule })
    }
}
